package plugin

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// kubeletSettles is how long the node stays closed after a kubelet's restart. Until a kubelet has read its pods, which takes
// about a second, it counts the GPUs of those that ended before the restart as held, and fails new pods that need them.
const kubeletSettles = 3 * time.Second

// resource answers the kubelet's calls for one resource name. What the name stands for can change between calls.
type resource struct {
	pluginapi.UnimplementedDevicePluginServer
	p    *Plugin
	name string
}

// GetDevicePluginOptions asks the kubelet to call GetPreferredAllocation.
func (resource) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return &pluginapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

// Watched reports whether the kubelet is watching the device list.
func (r resource) Watched() (watched bool) {
	r.p.observe(func() { watched = r.p.watchers[r.name] > 0 })
	return watched
}

// watched reports whether the kubelet is watching every resource.
func (p *Plugin) watched() bool {
	for name := range p.offer.Resources {
		if p.watchers[name] == 0 {
			return false
		}
	}
	return true
}

// ListAndWatch sends the device list, and again whenever it changes.
func (r resource) ListAndWatch(_ *pluginapi.Empty, stream pluginapi.DevicePlugin_ListAndWatchServer) error {
	p := r.p
	p.update(func() {
		if _, wasWatched := p.watchers[r.name]; wasWatched {
			p.settledAt = time.Now().Add(kubeletSettles)
			time.AfterFunc(kubeletSettles, func() { p.update(func() {}) })
		}
		p.watchers[r.name], p.phaseSince = p.watchers[r.name]+1, time.Now()
	})
	defer p.update(func() { p.watchers[r.name], p.phaseSince = p.watchers[r.name]-1, time.Now() })

	var list *pluginapi.ListAndWatchResponse
	sent := -1
	takeNew := func() bool {
		if sent == p.devicesVersion {
			return false
		}
		sent, list = p.devicesVersion, &pluginapi.ListAndWatchResponse{Devices: p.devicesOf(r.name)}
		return true
	}
	for p.await(stream.Context(), takeNew) {
		if err := stream.Send(list); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plugin) devicesOf(name string) (devices []*pluginapi.Device) {
	for _, offered := range p.offer.Resources[name] {
		device := &pluginapi.Device{ID: offered.ID, Health: pluginapi.Healthy}
		if !p.inService(offered.Part) {
			device.Health = pluginapi.Unhealthy
		}
		if node, known := placement.NUMANode(p.topology().GPU(offered.GPU)); known && p.config.ReportNUMA {
			device.Topology = &pluginapi.TopologyInfo{Nodes: []*pluginapi.NUMANode{{ID: int64(node)}}}
		}
		devices = append(devices, device)
	}
	return devices
}

func (r resource) isWhole() (whole bool) {
	r.p.observe(func() { whole = r.p.offer.IsWhole(r.name) })
	return whole
}

// GetPreferredAllocation says which devices a container should get.
func (r resource) GetPreferredAllocation(ctx context.Context, request *pluginapi.PreferredAllocationRequest) (*pluginapi.PreferredAllocationResponse, error) {
	defer r.p.beginCall()()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	prefer, response := r.preferShared, &pluginapi.PreferredAllocationResponse{}
	if r.isWhole() {
		prefer = r.p.preferWhole
	}
	for _, container := range request.GetContainerRequests() {
		ids, err := prefer(ctx, container)
		if err != nil {
			slog.Error("refused a preference call", "resource", r.name, "error", err)
			return nil, err
		}
		response.ContainerResponses = append(response.ContainerResponses, &pluginapi.ContainerPreferredAllocationResponse{DeviceIDs: ids})
	}
	return response, nil
}

// Allocate tells the container runtime about the devices that the kubelet has chosen.
func (r resource) Allocate(ctx context.Context, request *pluginapi.AllocateRequest) (*pluginapi.AllocateResponse, error) {
	defer r.p.beginCall()()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	allocate, response := r.allocateShared, &pluginapi.AllocateResponse{}
	if r.isWhole() {
		allocate = r.p.allocateWhole
	}
	for _, container := range request.GetContainerRequests() {
		reply, err := allocate(ctx, container.GetDevicesIds())
		if err != nil {
			slog.Error("refused an allocation", "resource", r.name, "error", err)
			return nil, err
		}
		response.ContainerResponses = append(response.ContainerResponses, reply)
	}
	return response, nil
}

// find returns the devices of an Allocate call.
func (p *Plugin) find(name string, ids []string) ([]offer.Device, error) {
	devices, unknown := p.offer.Find(name, ids)
	switch {
	case len(unknown) > 0:
		return nil, p.errUnknown(unknown)
	case len(devices) == 0:
		return nil, status.Error(codes.InvalidArgument, "the request has no device ID")
	}
	// The kubelet's list may not show yet what the last listing has.
	for _, device := range devices {
		if p.outages[device.UUID].Cause == heldOtherwise || p.outages[p.topology().GPU(device.GPU).UUID].Cause == heldOtherwise {
			return nil, p.refuse(nil, "the kubelet chose GPU "+device.Index+", on which a pod from earlier settings still runs; create the pod again")
		}
	}
	return devices, nil
}

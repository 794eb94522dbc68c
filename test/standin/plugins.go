package standin

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

type connection struct {
	pluginapi.DevicePluginClient
	conn     *grpc.ClientConn
	options  *pluginapi.DevicePluginOptions
	resource string
	// healthy is guarded by the kubelet's lock.
	healthy []string
}

type registrar struct {
	pluginapi.UnimplementedRegistrationServer
	kubelet *Kubelet
}

// Register dials back before it answers, so a plugin that does not serve yet is refused.
func (r registrar) Register(ctx context.Context, request *pluginapi.RegisterRequest) (*pluginapi.Empty, error) {
	if request.GetVersion() != pluginapi.Version || !names.IsDeviceResource(request.GetResourceName()) {
		return nil, fmt.Errorf("cannot take %s at API version %s", request.GetResourceName(), request.GetVersion())
	}
	k := r.kubelet
	conn, err := kubelet.Dial(filepath.Join(k.PluginDir, request.GetEndpoint()))
	if err != nil {
		return nil, err
	}
	client := pluginapi.NewDevicePluginClient(conn)
	plugin := &connection{DevicePluginClient: client, conn: conn, resource: request.GetResourceName()}
	if plugin.options, err = plugin.GetDevicePluginOptions(ctx, &pluginapi.Empty{}); err != nil {
		_ = conn.Close()
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.plugins[plugin.resource] = plugin
	k.workers.Go(func() { k.watchDevices(plugin) })
	return &pluginapi.Empty{}, nil
}

// watchDevices follows a plugin until it goes. Like the kubelet, it never redials.
func (k *Kubelet) watchDevices(plugin *connection) {
	defer plugin.conn.Close()
	stream, err := plugin.ListAndWatch(k.life, &pluginapi.Empty{})
	for err == nil {
		var list *pluginapi.ListAndWatchResponse
		list, err = stream.Recv()
		k.setDevices(plugin, list.GetDevices(), err != nil)
	}
}

func (k *Kubelet) setDevices(from *connection, devices []*pluginapi.Device, gone bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.plugins[from.resource] != from {
		return
	}
	if gone {
		delete(k.plugins, from.resource)
	}
	from.healthy = nil
	for _, device := range devices {
		if device.GetHealth() == pluginapi.Healthy {
			from.healthy = append(from.healthy, device.GetID())
		}
	}
	const counts = `{"status":{"capacity":{%[1]q:"%[2]d"},"allocatable":{%[1]q:"%[3]d"}}}`
	patch := fmt.Appendf(nil, counts, from.resource, len(devices), len(from.healthy))
	if gone { // the kubelet keeps the capacity for a while
		patch = fmt.Appendf(nil, `{"status":{"allocatable":{%q:"0"}}}`, from.resource)
	}
	_, err := k.api.CoreV1().Nodes().Patch(k.life, k.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && k.life.Err() == nil {
		log.Printf("stand-in %s: %v", k.Name, err)
	}
}

// PluginClient returns a client of the plugin that is registered for nvidia.com/gpu, or nil.
func (k *Kubelet) PluginClient() pluginapi.DevicePluginClient {
	k.mu.Lock()
	defer k.mu.Unlock()
	if plugin := k.plugins[names.GPUResource]; plugin != nil {
		return plugin
	}
	return nil
}

// Devices returns the IDs of a resource's healthy devices.
func (k *Kubelet) Devices(resource string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if plugin := k.plugins[resource]; plugin != nil {
		return slices.Clone(plugin.healthy)
	}
	return nil
}

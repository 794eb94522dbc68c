package plugin

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// patience is how long a call waits for the facts that it lacks. The kubelet sets no deadline,
// and admits no other pod meanwhile.
const patience = time.Second

// preferWhole works out which pod is being admitted, and returns its GPUs.
// An error fails the pod for good, so there is none unless the request itself is wrong.
func (p *Plugin) preferWhole(ctx context.Context, request *pluginapi.ContainerPreferredAllocationRequest) (uuids []string, err error) {
	p.observe(func() { _, err = p.callOf(request) })
	if err != nil {
		return nil, err
	}
	listing := p.listForAdmission(ctx)

	// Indexes change with the topology, so the request is read again under each hold of the lock.
	p.await(ctx, func() bool {
		c, err := p.callOf(request)
		_, settled := p.identify(c, listing)
		return settled || err != nil
	})
	var a admission
	p.update(func() {
		var c call
		if c, err = p.callOf(request); err != nil {
			return
		}
		a, _ = p.identify(c, listing)
		a.size, a.at = c.size, time.Now()
		p.expected = a
		uuids = p.topology().UUIDs(p.choose(c, a))
	})
	if err == nil && a.pod == nil {
		slog.Warn("could not tell which pod is being admitted; chose its GPUs without a promise", "gpus", uuids)
	}
	return uuids, err
}

func (p *Plugin) callOf(request *pluginapi.ContainerPreferredAllocationRequest) (call, error) {
	given, unknown := p.topology().Lookup(request.GetMustIncludeDeviceIDs())
	if len(unknown) > 0 {
		return call{}, p.errUnknown(unknown)
	}
	available, unknown := p.topology().Lookup(request.GetAvailableDeviceIDs())
	c := call{size: int(request.GetAllocationSize()), given: given, offered: available &^ given}
	switch {
	case c.size < max(given.Len(), 1):
		return call{}, status.Errorf(codes.InvalidArgument, "an allocation of %d GPUs that includes %d is not possible", c.size, given.Len())
	case len(unknown) > 0 && (available|given).Len() < c.size:
		// Otherwise they are passed over: the kubelet's list trails ours for a moment when a GPU goes.
		return call{}, p.errUnknown(unknown)
	}
	return c, nil
}

func (p *Plugin) errUnknown(ids []string) error {
	return status.Errorf(codes.InvalidArgument, "unknown device ID %.80q: node %s has no such GPU", ids[0], p.config.NodeName)
}

// listForAdmission returns nil if the kubelet does not answer in time.
func (p *Plugin) listForAdmission(ctx context.Context) kubelet.Listing {
	select {
	case p.listing <- struct{}{}:
		defer func() { <-p.listing }()
	case <-ctx.Done():
		return nil
	}
	pods, err := p.config.PodResources.List(ctx)
	if err != nil {
		slog.Warn("the kubelet's pod-resources API does not answer; check --pod-resources-socket", "error", err)
	}
	p.update(func() { p.noteGrants(pods) })
	return pods.Of(names.GPUResource)
}

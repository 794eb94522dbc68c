package plugin

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
)

// preferShared chooses slices or replicas. They carry no promise, so the pod matters only if it must not have them.
func (r resource) preferShared(ctx context.Context, request *pluginapi.ContainerPreferredAllocationRequest) (ids []string, err error) {
	p, size := r.p, int(request.GetAllocationSize())
	var a admission
	if r.name == names.GPUResource {
		listing := p.listForAdmission(ctx)
		p.await(ctx, func() (settled bool) {
			a, settled = p.identify(call{size: size}, listing)
			return settled
		})
	}
	p.update(func() {
		given, unknown := p.offer.Find(r.name, request.GetMustIncludeDeviceIDs())
		free, _ := p.offer.Find(r.name, request.GetAvailableDeviceIDs()) // the kubelet's list trails ours for a moment when a device goes
		switch {
		case len(unknown) > 0:
			err = p.errUnknown(unknown)
		case a.pod != nil && p.needsLinks(a.pod):
			err = p.refuse(a.pod, fmt.Sprintf("the pod's policy is require, but this node's %s are MIG slices or replicas, which are never linked; "+
				"create it again with schedulerName %s and without nodeName", names.GPUResource, names.Project))
		default:
			ids = p.offer.Prefer(r.name, slices.DeleteFunc(free, func(d offer.Device) bool { return !p.inService(d.Part) }), given, size)
		}
	})
	return ids, err
}

func (p *Plugin) needsLinks(pod *corev1.Pod) bool {
	return gpupod.GPUs(pod) > 1 && p.requiresLinked(pod)
}

func (r resource) allocateShared(_ context.Context, ids []string) (reply *pluginapi.ContainerAllocateResponse, err error) {
	p := r.p
	p.observe(func() {
		var devices []offer.Device
		if devices, err = p.find(r.name, ids); err != nil {
			return
		}
		if _, replica := offer.Split(ids[0]); replica && len(devices) > 1 && p.offer.Settings.TimeSlicing.OnlyOne {
			err = p.refuse(nil, fmt.Sprintf("the container asks for %d of %s, but this node's failRequestsGreaterThanOne allows one replica; ask for 1", len(devices), r.name))
			return
		}
		reply = p.offer.Reply(devices)
	})
	return reply, err
}

package plugin

import (
	"context"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// expectationLife is far longer than the kubelet takes from a preference call to its Allocate.
const expectationLife = 5 * time.Second

// allocateWhole is the last check, and records what the kubelet really gave. It must be instant and must not
// list pods: a listing during Allocate can make the kubelet forget the allocation and repeat it.
func (p *Plugin) allocateWhole(ctx context.Context, ids []string) (reply *pluginapi.ContainerAllocateResponse, err error) {
	// Two things are worth a wait for our watch: the end of a pod that seems to hold a GPU, and a pod
	// for which the Topology Manager has left so little choice that there was no preference call.
	p.await(ctx, func() bool {
		gpus := p.gpus(ids)
		a := p.admissionOf(gpus)
		unseen := p.config.aligned() && a.pod == nil && a.size == 0
		return !unseen && gpus&p.heldByOthers(a) == 0
	})
	p.update(func() {
		var devices []offer.Device
		if devices, err = p.find(names.GPUResource, ids); err != nil {
			return
		}
		gpus := p.gpus(ids)
		a := p.admissionOf(gpus)
		if err = p.allocate(a, gpus); err == nil {
			reply = p.offer.Reply(devices)
			maps.Copy(reply.Envs, p.nicVariables(a, gpus))
		}
	})
	return reply, err
}

func (p *Plugin) admissionOf(gpus topology.Set) admission {
	if p.expected.size == gpus.Len() && time.Since(p.expected.at) < expectationLife {
		return p.expected
	}
	return p.identifyUnannounced(gpus)
}

func (p *Plugin) allocate(a admission, gpus topology.Set) error {
	p.expected = admission{}

	if reason := p.objection(a, gpus); reason != "" {
		return p.refuse(a.pod, reason)
	}
	if a.pod == nil {
		p.recordUnclaimed(gpus)
	} else if p.stillLive(a.pod) {
		p.record(a.pod, a.held.after(gpupod.Steps(a.pod), a.held.Steps, p.topology().UUIDs(gpus)))
	}
	return nil
}

// refuse returns the error that fails a pod for good. The pod is nil if it is not known.
func (p *Plugin) refuse(pod *corev1.Pod, reason string) error {
	if pod != nil {
		delete(p.ledger, pod.UID) // the kubelet frees what its earlier containers got
		p.events.Event(pod, corev1.EventTypeWarning, names.ReasonRefused, reason)
	}
	return status.Error(codes.FailedPrecondition, names.MessagePrefix+reason)
}

// objection says why the container must not start on these GPUs, if there is a reason.
func (p *Plugin) objection(a admission, gpus topology.Set) string {
	for holder, held := range p.holders(a) {
		if shared := held & gpus; shared != 0 {
			return fmt.Sprintf("the kubelet chose GPUs %s, but pod %s still holds %s; create the pod again", gpus, holder, shared)
		}
	}
	if all := gpus | p.gpus(a.held.GPUs); a.pod != nil && !p.topology().Linked(all) && p.requiresLinked(a.pod) {
		return fmt.Sprintf("the pod's policy is require, but it would run on %s; create it again with schedulerName %s and without nodeName",
			describe.Set(p.topology(), all), names.Project)
	}
	return ""
}

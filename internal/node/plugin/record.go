package plugin

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func (p *Plugin) stillLive(pod *corev1.Pod) bool {
	now := p.pods[client.ObjectKeyFromObject(pod)]
	return now != nil && now.UID == pod.UID && gpupod.Live(now)
}

// record notes a pod's GPUs. Once it has them all, it tells the user of any surprise.
func (p *Plugin) record(pod *corev1.Pod, h holding) {
	steps, before := len(gpupod.Steps(pod)), p.ledger[pod.UID]
	p.ledger[pod.UID], p.unclaimed = h, without(p.unclaimed, h.GPUs)
	if h.Steps < steps || before.Steps == steps && slices.Equal(before.GPUs, h.GPUs) {
		return
	}
	t, got, promise := p.topology(), p.gpus(h.GPUs), gpupod.Promise(pod)
	if got == 0 { // they are slices or replicas, or another plugin's devices
		if !p.observing && p.needsLinks(pod) {
			p.events.Event(pod, corev1.EventTypeWarning, names.ReasonSplit, "The pod's policy is require, but it runs on MIG slices or replicas, which are never linked")
		}
		return
	}
	// The listing shows only a part of what a pod with a larger init container holds.
	kept := p.gpus(promise).Contains(got) && len(promise) == gpupod.GPUs(pod)
	if len(promise) > 0 && !kept {
		p.metrics.mismatches.Inc()
		p.events.Event(pod, corev1.EventTypeWarning, names.ReasonPromiseMismatch,
			fmt.Sprintf("The kubelet gave the pod %s, but its annotation %s names GPUs %s. If the kubelet has a Topology Manager policy, tell the plugin", describe.Set(t, got), names.GPUsAnnotation, p.gpus(promise)))
	}
	switch {
	case !t.Linked(got) && p.requiresLinked(pod):
		p.events.Event(pod, corev1.EventTypeWarning, names.ReasonSplit,
			fmt.Sprintf("The pod's policy is require, but it runs on %s. Create it again to get NVLinked GPUs", describe.Set(t, got)))
	case len(promise) == 0 && t.Quality(got) == topology.Split:
		p.events.Event(pod, corev1.EventTypeWarning, names.ReasonSplit,
			fmt.Sprintf("The pod runs on %s. With schedulerName %s, pods wait for NVLinked GPUs", describe.Set(t, got), names.Project))
	}
}

// recordUnclaimed notes GPUs whose pod is not known. The Event goes to the node, in case the pod never is.
func (p *Plugin) recordUnclaimed(gpus topology.Set) {
	p.unclaimed, p.unclaimedAt = union(p.unclaimed, p.topology().UUIDs(gpus)), time.Now()
	if !p.topology().Linked(gpus) {
		p.tell(corev1.EventTypeWarning, names.ReasonSplit,
			"A pod that could not be identified in time was given "+describe.Set(p.topology(), gpus))
	}
}

// claim gives the unclaimed GPUs, which no listing shows if they are held through init containers,
// to the one pod that started then and lacks exactly that many.
func (p *Plugin) claim() {
	var lacking []*corev1.Pod
	for _, pod := range p.pods {
		if gpupod.Live(pod) && started(pod) && p.unclaimedAt.Sub(pod.Status.StartTime.Time) < expectationLife && len(p.ledger[pod.UID].GPUs) < gpupod.GPUs(pod) {
			lacking = append(lacking, pod)
		}
	}
	if len(lacking) != 1 {
		return
	}
	pod := lacking[0]
	if h := p.ledger.of(pod); len(union(h.GPUs, p.unclaimed)) == gpupod.GPUs(pod) {
		h.GPUs, h.Steps = union(h.GPUs, p.unclaimed), len(gpupod.Steps(pod))
		p.record(pod, h)
	}
}

// adopt takes over what the kubelet lists for pods whose admission is over: those that the plugin could not
// identify, and those from before its time. It never frees a GPU, since a listing may be old or partial.
func (p *Plugin) adopt(listing kubelet.Listing) {
	for name, devices := range listing {
		if pod := p.pods[name]; pod != nil && gpupod.Live(pod) && started(pod) && len(devices) > 0 {
			steps := gpupod.Steps(pod)
			if h := p.ledger.of(pod).withListed(steps, devices); len(h.GPUs) > 0 {
				h.Steps, h.Reusable = len(steps), nil
				p.record(pod, h)
			}
		}
	}
}

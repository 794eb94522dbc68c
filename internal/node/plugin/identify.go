package plugin

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// call is what the kubelet says about one container. It names no pod.
type call struct {
	size int
	// given are the GPUs that the container has for sure, and offered those that the kubelet takes to be free.
	given, offered topology.Set
}

// admission is what the plugin has worked out about a call.
type admission struct {
	// pod is nil if the plugin cannot tell. Otherwise held is what the pod had before this call.
	pod  *corev1.Pod
	held holding
	// maybe lists the pods that it could be, if there are several.
	maybe []types.UID
	// listing is nil if the kubelet was not asked, or did not answer.
	listing kubelet.Listing
	size    int
	at      time.Time
}

// candidates returns the pods that the kubelet could be admitting with this call. The kubelet admits
// one pod at a time, and lists that pod but no later one, so with a listing there is usually one.
func (p *Plugin) candidates(c call, listing kubelet.Listing) (found []admission) {
	if c.given&p.gpus(p.unclaimed) != 0 {
		return nil // a later container of a pod that was not identified
	}
	for name, pod := range p.pods {
		devices, listed := listing[name]
		if listing != nil && !listed || !gpupod.Live(pod) || started(pod) {
			continue
		}
		steps := gpupod.Steps(pod)
		held := p.ledger.of(pod).withListed(steps, devices)
		if held.Steps >= len(steps) || steps[held.Steps].GPUs != c.size {
			continue
		}
		// The kubelet takes as many GPUs from earlier init containers as it can.
		reusable := p.gpus(held.Reusable)
		reused := (reusable & c.given).Len()
		if reused != min(reusable.Len(), c.size) {
			continue
		}
		candidate := admission{pod: pod, held: held, listing: listing}
		if reused > 0 {
			return []admission{candidate} // no other pod could be given these
		}
		found = append(found, candidate)
	}
	return found
}

// identify returns the admission that a call belongs to, and whether waiting could not improve the answer.
func (p *Plugin) identify(c call, listing kubelet.Listing) (a admission, settled bool) {
	p.releaseEnded(c.offered, listing)
	p.unclaimed = without(p.unclaimed, p.topology().UUIDs(c.offered))
	found := p.candidates(c, listing)
	if len(found) != 1 {
		a.listing = listing
		for _, candidate := range found {
			a.maybe = append(a.maybe, candidate.pod.UID)
		}
		return a, false
	}
	for name, devices := range listing {
		if len(devices) == 0 && p.pods[name] == nil {
			return found[0], false // our watch is behind, and this may be the pod
		}
	}
	// If the kubelet offers a GPU that seems held, our watch may be about to show that its holder has ended.
	return found[0], c.offered&p.heldByOthers(found[0]) == 0
}

// identifyUnannounced is for an Allocate with no preference call before it. The kubelet skips that call when
// init containers' GPUs cover the request, or when the GPUs of a NUMA node match it exactly.
func (p *Plugin) identifyUnannounced(gpus topology.Set) admission {
	found := p.candidates(call{size: gpus.Len(), given: gpus}, nil)
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(a admission) bool { return !p.gpus(gpupod.Promise(a.pod)).Contains(gpus) })
	}
	if len(found) != 1 {
		return admission{}
	}
	return found[0]
}

// releaseEnded drops the holders whose end the kubelet knows of before our watch does. Neither sign is
// enough alone: a kubelet can offer GPUs that are in use, and one that has just restarted lists too few pods.
func (p *Plugin) releaseEnded(offered topology.Set, listing kubelet.Listing) {
	if listing == nil {
		return
	}
	for uid, h := range p.ledger {
		devices, listed := listing[h.name()]
		if p.gpus(h.GPUs)&offered != 0 && (!listed || h.Listed && len(devices) == 0) {
			delete(p.ledger, uid)
		}
	}
}

// holders returns the GPUs that the ledger or the listing shows for each pod but the admitted one.
func (p *Plugin) holders(a admission) map[string]topology.Set {
	holders := map[string]topology.Set{}
	for uid, h := range p.ledger {
		if uid != a.held.UID {
			holders[h.name().String()] |= p.gpus(h.GPUs)
		}
	}
	for name, devices := range a.listing {
		for _, uuids := range devices {
			holders[name.String()] |= p.gpus(without(uuids, a.held.GPUs))
		}
	}
	return holders
}

func (p *Plugin) heldByOthers(a admission) (held topology.Set) {
	for _, gpus := range p.holders(a) {
		held |= gpus
	}
	return held
}

// started reports whether the kubelet has said that the pod's admission is over.
func started(pod *corev1.Pod) bool { return pod.Status.StartTime != nil }

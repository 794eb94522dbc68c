package plugin

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// choose returns the GPUs for one container: its share of the set that the whole pod is to get.
// The answer is short if too few GPUs are free.
func (p *Plugin) choose(c call, a admission) topology.Set {
	held := p.heldByOthers(a)
	free := c.offered & p.usable() &^ held
	promised := p.promisedToOthers(a, held)
	if a.pod != nil {
		own := p.gpus(a.held.GPUs) | c.given
		// Under the Topology Manager, a later container may be offered GPUs that this one is not.
		reachable := free
		if p.config.aligned() {
			reachable = p.usable() &^ held
		}
		podSet := p.validPromise(a.pod, own, reachable&^p.outranking(a, held))
		if podSet == 0 {
			podSet = p.best(a, allocator.Request{Free: free, Size: gpupod.GPUs(a.pod), MustInclude: own}, promised)
		}
		if share := podSet & free &^ own; (share | c.given).Len() >= c.size {
			free, promised = share, 0
		}
	}
	return p.best(a, allocator.Request{Free: free, Size: c.size, MustInclude: c.given}, promised)
}

// validPromise returns the pod's promised GPUs if it can still have them, and none otherwise.
func (p *Plugin) validPromise(pod *corev1.Pod, own, free topology.Set) topology.Set {
	set := gpupod.PromisedSet(p.topology(), gpupod.Promise(pod), gpupod.GPUs(pod), p.topology().All()&^(free|own))
	if !set.Contains(own) || p.requiresLinked(pod) && !p.topology().Linked(set) {
		return 0
	}
	return set
}

// promisedToOthers returns the GPUs that other pods are about to be given. A pod that this call may be for is not another.
func (p *Plugin) promisedToOthers(a admission, held topology.Set) topology.Set {
	return p.promisedTo(held, func(pod *corev1.Pod) bool { return pod.UID != a.held.UID && !slices.Contains(a.maybe, pod.UID) })
}

// outranking returns the GPUs that the extender has promised to others, if the pod's own promise was written by hand.
func (p *Plugin) outranking(a admission, held topology.Set) topology.Set {
	if !handWritten(a.pod) {
		return 0
	}
	return p.promisedTo(held, func(pod *corev1.Pod) bool { return !handWritten(pod) })
}

// handWritten reports whether a client has set the pod's promise. The API server notes no manager for what a Binding sets.
func handWritten(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+names.GPUsAnnotation+`"`)
	})
}

func (p *Plugin) promisedTo(held topology.Set, counts func(*corev1.Pod) bool) (promised topology.Set) {
	for _, pod := range p.pods {
		own := p.gpus(p.ledger[pod.UID].GPUs)
		if size := gpupod.GPUs(pod); gpupod.Live(pod) && own.Len() < size && counts(pod) {
			promised |= gpupod.PromisedSet(p.topology(), gpupod.Promise(pod), size, held&^own)
		}
	}
	return promised
}

// best runs the allocator. It takes GPUs from avoid only when all the others are not enough.
func (p *Plugin) best(a admission, request allocator.Request, avoid topology.Set) topology.Set {
	if spare := request.Free&^avoid | request.MustInclude; spare.Len() >= request.Size {
		request.Free = spare
	} else {
		request.MustInclude = spare
	}
	choice, err := p.allocator.Near(rdmaOf(a.pod)).Choose(request)
	if err != nil {
		return request.Free | request.MustInclude
	}
	return choice.GPUs
}

// requiresLinked reports whether the pod's policy is require. A policy that is mistyped is not:
// the extender turns such a pod away, and one that bypassed it is not worth failing for good.
func (p *Plugin) requiresLinked(pod *corev1.Pod) bool {
	request, _ := gpupod.Request(pod, p.config.DefaultPolicy)
	if request.Policy == "" && pod.Annotations[names.PolicyAnnotation] != "" {
		return false
	}
	var label names.Policy
	if p.node != nil {
		label = names.Policy(p.node.Labels[names.PolicyLabel])
	}
	policy, _ := request.PolicyOn(label)
	return policy == names.Require
}

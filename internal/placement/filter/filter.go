// Package filter foresees whether kube-scheduler would let a pod onto a node. Each check has a file of its own.
package filter

import (
	"iter"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// Status is the result of [Filter.Check]. The zero value lets the pod pass.
type Status struct {
	Reason string
	// Unresolvable is true if the node would refuse the pod even if no other ran on it.
	Unresolvable bool
	// Short is the resource of which other pods leave too little, if that is the reason.
	Short snapshot.ResourceName
	// BetweenPods is true if only an affinity, a spread or a ReadWriteOncePod claim refuses the pod. Pods on other
	// nodes can change that.
	BetweenPods bool
}

// OK reports whether the pod passes.
func (s Status) OK() bool { return s.Reason == "" }

// unresolvable returns the status of a check that no pod's end can change. An empty reason passes.
func unresolvable(reason string) Status { return Status{Reason: reason, Unresolvable: reason != ""} }

// checks are those of kube-scheduler's filters that a snapshot can apply, and that of the reservations.
// The unresolvable ones come first, and those between pods last.
var checks = []func(*Filter, *snapshot.Node, snapshot.View) Status{
	checkNodeConstraints,
	checkTopologyKeys,
	checkVolumes,
	checkDevices,
	checkAllocatable,
	checkResources,
	checkHostPorts,
	checkReservations,
	checkClaimUsers,
	checkSpread,
	checkPodAffinity,
}

// Filter applies the checks for one pod. It is not safe for concurrent use.
type Filter struct {
	Snapshot *snapshot.Snapshot
	Pod      *snapshot.Pod
	// Key is the pod's position in the queue, which decides what is reserved against it.
	Key snapshot.QueueKey

	counted *census
}

// Check says whether kube-scheduler would let the pod onto the node in a view.
func (f *Filter) Check(n *snapshot.Node, view snapshot.View) Status {
	for _, check := range checks {
		if status := check(f, n, view); !status.OK() {
			return status
		}
	}
	return Status{}
}

// checkNodeConstraints applies the pod's tolerations, node selector and required node affinity.
func checkNodeConstraints(f *Filter, n *snapshot.Node, view snapshot.View) Status {
	if f.Pod.Unmet == nil {
		return Status{}
	}
	return unresolvable(f.Pod.Unmet(f.Snapshot.Standing(n, view)))
}

// checkTopologyKeys refuses a node that is in no domain of one of the pod's spread constraints or affinity terms.
func checkTopologyKeys(f *Filter, n *snapshot.Node, _ snapshot.View) Status {
	for _, spread := range f.Pod.SpreadConstraints {
		if _, labelled := n.Labels[spread.TopologyKey]; !labelled {
			return unresolvable("the node lacks the label " + spread.TopologyKey + " of the pod's spread constraint")
		}
	}
	for _, term := range f.Pod.RequiredAffinityTerms {
		if _, labelled := n.Labels[term.TopologyKey]; !labelled {
			return unresolvable("the node lacks the label " + term.TopologyKey + " of the pod's affinity to other pods")
		}
	}
	return Status{}
}

// neighbours yields the other pods that are on the node in the view, or are about to be bound to it.
func (f *Filter) neighbours(n *snapshot.Node, view snapshot.View) iter.Seq[*snapshot.Pod] {
	return func(yield func(*snapshot.Pod) bool) {
		for _, pods := range [...][]snapshot.Holder{n.Holders, n.Others} {
			for i := range pods {
				pod := pods[i].Pod
				if pod.ID != f.Pod.ID && f.Snapshot.Stays(pod, view) && !yield(pod) {
					return
				}
			}
		}
		if view.IsDistant() {
			return
		}
		for i := range n.Reservations {
			if r := &n.Reservations[i]; r.Ready && r.Blocks(f.Pod, f.Key) && !yield(r.Owner) {
				return
			}
		}
	}
}

package placement

import (
	"iter"
	"slices"
	"unique"
)

// Status is the result of [Cycle.Filter]. The zero value lets the pod pass.
type Status struct {
	Reason string
	// Unresolvable is true if the node would refuse the pod even if no other ran on it.
	Unresolvable bool
	// Short is the resource of which other pods leave too little, if that is the reason.
	Short ResourceName
	// BetweenPods is true if only an affinity, a spread or a ReadWriteOncePod claim refuses the pod. Pods on other
	// nodes can change that.
	BetweenPods bool
}

// OK reports whether the pod passes.
func (s Status) OK() bool { return s.Reason == "" }

// unresolvable returns the status of a check that no pod's end can change. An empty reason passes.
func unresolvable(reason string) Status { return Status{Reason: reason, Unresolvable: reason != ""} }

// checks are those of kube-scheduler's filters that a snapshot can apply. The unresolvable ones come first, and those
// between pods last.
var checks = []func(*Cycle, *Node, View) Status{
	checkNodeConstraints,
	checkTopologyKeys,
	checkVolumes,
	checkDevices,
	checkAllocatable,
	checkResources,
	checkHostPorts,
	checkClaimUsers,
	checkSpread,
	checkPodAffinity,
}

// Filter says whether kube-scheduler would let the pod onto the node in a view. Which GPUs the pod would get there is
// a question for [Cycle.Verdict].
func (c *Cycle) Filter(n *Node, view View) Status {
	for _, check := range checks {
		if status := check(c, n, view); !status.OK() {
			return status
		}
	}
	return Status{}
}

// checkNodeConstraints applies the pod's tolerations, node selector and required node affinity.
func checkNodeConstraints(c *Cycle, n *Node, view View) Status {
	if c.Pod.Unmet == nil {
		return Status{}
	}
	return unresolvable(c.Pod.Unmet(c.Snapshot.standing(n, view)))
}

// checkTopologyKeys refuses a node that is in no domain of one of the pod's spread constraints or affinity terms.
func checkTopologyKeys(c *Cycle, n *Node, _ View) Status {
	for _, spread := range c.Pod.Spread {
		if _, labelled := n.Labels[spread.TopologyKey]; !labelled {
			return unresolvable("the node lacks the label " + spread.TopologyKey + " of the pod's spread constraint")
		}
	}
	for _, term := range c.Pod.Affinity {
		if _, labelled := n.Labels[term.TopologyKey]; !labelled {
			return unresolvable("the node lacks the label " + term.TopologyKey + " of the pod's affinity to other pods")
		}
	}
	return Status{}
}

// neighbours yields the other pods that are on the node in the view, or are about to be bound to it.
func (c *Cycle) neighbours(n *Node, view View) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, pods := range [...][]Holder{n.Holders, n.Others} {
			for i := range pods {
				pod := pods[i].Pod
				if pod.ID != c.Pod.ID && c.Snapshot.stays(pod, view) && !yield(pod) {
					return
				}
			}
		}
		if view.isDistant() {
			return
		}
		for _, r := range n.Reservations {
			if r.Ready && r.blocks(c.Pod) && !yield(r.Owner) {
				return
			}
		}
	}
}

// Predict is [Cycle.Verdict] for a node that kube-scheduler has not asked about.
func (c *Cycle) Predict(n *Node) *Verdict {
	status := c.Filter(n, Now)
	// A fault explains more than the missing allocatable GPUs that it leads to.
	if status.Unresolvable && n.Fault == "" {
		return &Verdict{Reason: status.Reason, Unresolvable: true}
	}
	verdict := c.Verdict(n)
	if verdict.Fits() && !status.OK() {
		return &Verdict{Reason: status.Reason}
	}
	return verdict
}

// CouldRun reports whether the pod would fit on the node if that were empty, and any short outage over.
func (c *Cycle) CouldRun(n *Node) bool {
	devices := n.For(c.Request)
	devices.Free = devices.Healthy
	devices.Fault = ""
	enough := devices.Allocator == nil || devices.Healthy.Len() >= c.Pod.GPUs
	return enough && c.Filter(n, Empty.AfterOutage()).OK() && new(c.Fit(devices)).Fits()
}

// anyCouldLink reports whether the pod may run on some node that would give it a linked set once others have left.
func (c *Cycle) anyCouldLink() bool {
	cannot := map[unique.Handle[Devices]]bool{} // following a Topology Manager takes long
	return slices.ContainsFunc(c.Snapshot.Nodes, func(n *Node) bool {
		devices := n.handleFor(&c.Request)
		if cannot[devices] || !devices.Value().CouldLink(c.Request) {
			cannot[devices] = true
			return false
		}
		return c.Filter(n, Empty.AfterOutage()).OK()
	})
}

package placement

import "slices"

// LinkView returns the view of a node in which its linked sets count for a waiting pod. That is without the pods that
// end or can be moved. A pod that Kueue has pinned waits only for terminating ones, and a service not for an outage.
func (s *Snapshot) LinkView(pod *Pod, n *Node) View {
	if pod.Pinned {
		return AfterTermination.AfterOutage()
	}
	view := AfterCompletion
	for _, h := range n.Holders {
		if h.Service && h.MayMove && !s.MoveAfter.Off {
			view = view.Without(h)
		}
	}
	if pod.Service {
		return view
	}
	return view.AfterOutage()
}

// LinkedSets counts the node's linked sets that the pod could use, busy or free, without overlap.
func (c *Cycle) LinkedSets(n *Node) int {
	if n.Allocator == nil || !n.Ports.serve(c.Pod.RDMA) {
		return 0
	}
	view := c.Snapshot.LinkView(c.Pod, n)
	devices := n.For(c.Request)
	for _, h := range n.Holders {
		if c.Snapshot.stays(h.Pod, view) {
			devices.Healthy &^= h.GPUs
		}
	}
	if !devices.CouldLink(c.Request) || !c.Filter(n, view).OK() {
		return 0
	}
	return n.Allocator.Capacity(devices.Healthy, c.Pod.GPUs)
}

// WhyNoSet names the cause if no node has [Cycle.LinkedSets] for the pod.
func (c *Cycle) WhyNoSet() FallbackReason {
	// Such a node is open to the pod, so only its service pods can be what leaves it no set.
	isOpen := func(n *Node) bool {
		if !n.For(c.Request).CouldLink(c.Request) {
			return false
		}
		status := c.Filter(n, c.Snapshot.LinkView(c.Pod, n))
		return !status.Unresolvable && !status.BetweenPods
	}
	switch {
	case c.Pod.Pinned:
		return FallbackPinned
	case slices.ContainsFunc(c.Snapshot.Nodes, isOpen):
		return FallbackSetsInService
	}
	return FallbackRules
}

package placement

import "github.com/gpu-islands/gpu-islands/internal/names"

// checkAllocatable refuses a node that is too small for the pod.
func checkAllocatable(c *Cycle, n *Node, view View) Status {
	short := c.Pod.Requests.short(func(name ResourceName) int64 { return c.allocatable(n, view, name) })
	if short == "" {
		return Status{}
	}
	return unresolvable("the node has too little " + string(short) + " for the pod")
}

// checkResources refuses a node on which other pods leave too little of a resource.
func checkResources(c *Cycle, n *Node, view View) Status {
	short := c.Pod.Requests.short(func(name ResourceName) int64 {
		left := c.allocatable(n, view, name)
		if view.horizon == now && len(view.leaving)+len(n.Reservations) == 0 && !n.hasBinds {
			return left - n.requested[name]
		}
		for pod := range c.neighbours(n, view) {
			left -= pod.Requests[name]
		}
		return left
	})
	if short == "" {
		return Status{}
	}
	return Status{Reason: "other pods leave too little " + string(short), Short: short}
}

// allocatable returns how much of a resource the node has in the view.
func (c *Cycle) allocatable(n *Node, view View, name ResourceName) int64 {
	pluginIsBack := view.isDistant() || view.outageOver
	if name == names.GPUResource && pluginIsBack {
		return int64(c.Snapshot.expectedGPUs(n))
	}
	return n.Allocatable[name]
}

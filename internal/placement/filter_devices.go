package placement

import (
	"cmp"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// checkDevices refuses a node on which kube-scheduler could not allocate the pod's claims, or could do harm with them.
func checkDevices(c *Cycle, n *Node, _ View) Status {
	return unresolvable(cmp.Or(n.unoffered(&c.Request), c.unmetLeftAlone(n)))
}

// unoffered says why kube-scheduler could not allocate the request's GPUs on the node even if that were empty.
func (n *Node) unoffered(r *Request) string {
	switch {
	case r.Allocated.isOff(n):
		return allocatedElsewhere
	case n.Offer == nil && r.Demand != "":
		return noDriver
	case n.DRA && n.ZeroCount && r.Demand == "":
		return "a device plugin's count of " + names.GPUResource + " is left in the node; an admin should run doctor"
	case n.Offer == nil || n.Offer(r.Demand).Count >= r.GPUs-r.Allocated.Count:
		return ""
	case r.Demand == "":
		return "the node's DRA driver has too few untainted GPUs in a DeviceClass for " + names.GPUResource
	}
	return "too few of the node's GPUs match the class, selectors and tolerations of the pod's claim"
}

// unmetLeftAlone says why the claims that kube-scheduler allocates by itself rule the node out.
func (c *Cycle) unmetLeftAlone(n *Node) string {
	switch alone := &c.Pod.LeftAlone; {
	case alone.GPUs == 0:
		return ""
	case alone.Has.isOff(n):
		return allocatedElsewhere
	}
	return c.unsafeLeftAlone(n)
}

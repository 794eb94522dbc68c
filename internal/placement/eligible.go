package placement

import (
	"slices"
	"time"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// kubeletLag is how long after the plugin's phase has changed the kubelet's count of GPUs may still be wrong.
	kubeletLag = 2 * time.Minute
	// shortOutage is how long a node that is cordoned or not ready is expected back.
	shortOutage = 5 * time.Minute
)

// anyCouldLink reports whether the pod may run on some node that would give it a linked set once others have left.
func (c *Cycle) anyCouldLink() bool {
	cannot := map[unique.Handle[Devices]]bool{} // following a Topology Manager takes long
	return slices.ContainsFunc(c.Snapshot.Nodes, func(n *Node) bool {
		if devices := n.handleFor(&c.Request); cannot[devices] || !devices.Value().CouldLink(c.Request) {
			cannot[devices] = true
			return false
		}
		return c.counts(n)
	})
}

// CouldRun reports whether the pod would fit on the node if that were empty, and any short outage over.
func (c *Cycle) CouldRun(n *Node) bool {
	empty := n.For(c.Request)
	empty.Free, empty.Fault = empty.Healthy, ""
	enough := empty.Allocator == nil || empty.Healthy.Len() >= c.Pod.GPUs
	return enough && c.counts(n) && new(c.Fit(empty)).Fits()
}

// counts reports whether the pod may run on the node, now or soon.
func (c *Cycle) counts(n *Node) bool {
	// A restart of the plugin must not make waiting pods settle for less, so Allocatable is no guide: it drops to zero
	// at once. The kubelet keeps a lost plugin's capacity for five minutes, but has none just after its own restart.
	if n.Capacity < c.Pod.GPUs && c.Snapshot.Now.Sub(n.PhaseSince) >= kubeletLag {
		return false
	}
	return c.unmet(c.Snapshot.afterOutage(n), names.GPUResource) == ""
}

// MayRun reports whether the pod could run on the node as it is now, if that were empty.
func (c *Cycle) MayRun(n *Node) bool { return c.unmet(n, "") == "" }

// HasRoom reports whether the node passes those of kube-scheduler's filters that a snapshot can apply.
func (c *Cycle) HasRoom(n *Node) bool {
	return c.Pod.Requests.Short(n.Spare, "") == "" && c.MayRun(n) && !c.PortTaken(n, 0)
}

// unmet says why the pod could not run on the node even if that were empty.
func (c *Cycle) unmet(n *Node, except ResourceName) string {
	if c.Pod.Unmet != nil {
		if reason := c.Pod.Unmet(n); reason != "" {
			return reason
		}
	}
	for _, claim := range c.Pod.Claims {
		if reaches := c.Snapshot.Volumes[claim].Reaches; reaches != nil && !reaches(n) {
			return "one of the pod's volumes cannot be reached from the node"
		}
	}
	if reason := n.unoffered(&c.Request); reason != "" {
		return reason
	}
	if reason := c.unmetLeftAlone(n); reason != "" {
		return reason
	}
	if short := c.Pod.Requests.Short(n.Allocatable, except); short != "" {
		return "the node has too little " + string(short) + " for the pod"
	}
	return ""
}

package placement

import (
	"math"
	"slices"
	"unique"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// unplanned returns the GPUs that a waiter ahead of the pod may yet be given.
func (c *Cycle) unplanned(n *Node) topology.Set {
	if !c.behind {
		return 0
	}
	gpus := n.Unplanned
	for _, hold := range n.Reservations {
		if hold.Owner.ID == c.Pod.ID {
			gpus &^= hold.GPUs
		}
	}
	return gpus
}

// Devices returns the node's as the pod finds them now.
func (c *Cycle) Devices(n *Node) Devices {
	if seat, has := c.seatOn(n); has {
		// The kubelet chooses, in the order in which the pods come. A replacement waits until it could choose right.
		if all := c.without(n, 0); n.NUMA.Policy != "" && (c.places == nil || all.Free.Contains(seat)) {
			return all
		}
		return c.without(n, ^seat)
	}
	lasting := c.ReservedForOthers(n)
	devices := c.without(n, lasting|c.unplanned(n))
	// A turn is over in seconds. If other waiters were told of it, each turn would cost them two writes.
	for _, hold := range n.Reservations {
		if hold.Ready && !c.Pod.WaitingSince.IsZero() {
			lasting &^= hold.GPUs
		}
	}
	if devices.Kept&lasting == 0 {
		devices.Kept = 0
	}
	return devices
}

// seatOn returns the only GPUs of a node that a member of a gang, or a replacement, may take.
func (c *Cycle) seatOn(n *Node) (gpus topology.Set, has bool) {
	if c.seat.Ready && c.seat.Node == n.Name {
		return c.seat.GPUs, true
	}
	for _, place := range c.places {
		if place.Node == n.Name && (!has || !c.without(n, 0).Free.Contains(gpus)) {
			gpus, has = place.Set(), true
		}
	}
	return gpus, has
}

// without takes GPUs away from a node's. Those of the pod's own earlier bind are free to it.
func (c *Cycle) without(n *Node, kept topology.Set) Devices {
	devices := n.For(c.Request)
	if n.hasBinds && n.Holder(c.Pod.ID).Basis == Assumed {
		devices.Free |= n.Holder(c.Pod.ID).GPUs & devices.Healthy
	}
	devices.Kept = devices.Free & kept &^ devices.Own
	if devices.NUMA.Policy != "" && devices.Kept != 0 {
		devices.Kept = devices.Free // the Topology Manager knows of no hold, and could force the pod onto it
	}
	devices.Free &^= devices.Kept
	return devices
}

// Prospect returns the node's devices as the pod will find them once the terminating pods have gone.
func (c *Cycle) Prospect(n *Node) Devices {
	devices := c.without(n, 0)
	devices.Free = (devices.Free | c.Snapshot.terminating(n)&devices.Healthy) &^ c.ReservedForOthers(n)
	return devices
}

// NeedsPlan reports whether GPUs that no plan has seen could give the pod better than these verdicts do.
func (c *Cycle) NeedsPlan(nodes []*Node, verdicts []*Verdict) bool {
	if !c.behind || c.waitsForGang || c.seat.Ready || c.places != nil {
		return false
	}
	best := int64(math.MaxInt64)
	for _, verdict := range verdicts {
		if verdict.Fits() {
			best = min(best, c.Rank(verdict))
		}
	}
	return slices.ContainsFunc(nodes, func(n *Node) bool {
		if n.Unplanned == 0 {
			return false
		}
		verdict := c.verdictOn(unique.Make(c.without(n, c.ReservedForOthers(n))), c.verdicts)
		return verdict.Fits() && c.Rank(verdict) < best
	})
}

// DevicesUnderStock returns the node's devices as the pod would find them under stock Kubernetes.
func (c *Cycle) DevicesUnderStock(n *Node) Devices {
	devices := c.without(n, 0)
	for _, r := range n.Reservations {
		if r.TakenUnderStock() && r.blocks(c.Pod) {
			devices.Free &^= r.GPUs
		}
	}
	return devices
}

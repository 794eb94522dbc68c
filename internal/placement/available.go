package placement

import (
	"math"
	"slices"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// freedSinceLastPlan returns the GPUs that a waiter ahead of the pod may yet be given.
func (c *Cycle) freedSinceLastPlan(n *snapshot.Node) topology.Set {
	if !c.behind {
		return 0
	}
	gpus := n.FreedSinceLastPlan
	for _, hold := range n.Reservations {
		if hold.Owner.ID == c.Pod.ID {
			gpus &^= hold.GPUs
		}
	}
	return gpus
}

// Devices returns the node's as the pod finds them now.
func (c *Cycle) Devices(n *snapshot.Node) snapshot.Devices {
	if seat, has := c.seatOn(n); has {
		// The kubelet chooses, in the order in which the pods come. A replacement waits until it could choose right.
		if all := c.devicesExcluding(n, 0); n.NUMA.Policy != "" && (c.places == nil || all.Free.Contains(seat)) {
			return all
		}
		return c.devicesExcluding(n, ^seat)
	}
	lasting := c.ReservedForOthers(n)
	devices := c.devicesExcluding(n, lasting|c.freedSinceLastPlan(n))
	// A turn is over in seconds. If other waiters were told of it, each turn would cost them two writes.
	for _, hold := range n.Reservations {
		if hold.Ready && !c.Pod.WaitingSince.IsZero() {
			lasting &^= hold.GPUs
		}
	}
	if devices.ReservedForOthers&lasting == 0 {
		devices.ReservedForOthers = 0
	}
	return devices
}

// seatOn returns the only GPUs of a node that a member of a gang, or a replacement, may take.
func (c *Cycle) seatOn(n *snapshot.Node) (gpus topology.Set, has bool) {
	if c.seat.Ready && c.seat.Node == n.Name {
		return c.seat.GPUs, true
	}
	for _, place := range c.places {
		if place.Node == n.Name && (!has || !c.devicesExcluding(n, 0).Free.Contains(gpus)) {
			gpus, has = place.Set(), true
		}
	}
	return gpus, has
}

// devicesExcluding takes GPUs away from a node's. Those of the pod's own earlier bind are free to it.
func (c *Cycle) devicesExcluding(n *snapshot.Node, kept topology.Set) snapshot.Devices {
	devices := n.For(c.Request)
	if n.HasBinds && n.Holder(c.Pod.ID).Basis == snapshot.Assumed {
		devices.Free |= n.Holder(c.Pod.ID).GPUs & devices.Healthy
	}
	devices.ReservedForOthers = devices.Free & kept &^ devices.Own
	if devices.NUMA.Policy != "" && devices.ReservedForOthers != 0 {
		devices.ReservedForOthers = devices.Free // the Topology Manager knows of no hold, and could force the pod onto it
	}
	devices.Free &^= devices.ReservedForOthers
	return devices
}

// DevicesAfterTermination returns the node's devices as the pod will find them once the terminating pods have gone.
func (c *Cycle) DevicesAfterTermination(n *snapshot.Node) snapshot.Devices {
	devices := c.devicesExcluding(n, 0)
	devices.Free = (devices.Free | c.Snapshot.TerminatingGPUs(n)&devices.Healthy) &^ c.ReservedForOthers(n)
	return devices
}

// NeedsPlan reports whether GPUs that no plan has seen could give the pod better than these verdicts do.
func (c *Cycle) NeedsPlan(nodes []*snapshot.Node, verdicts []*Verdict) bool {
	if !c.behind || c.waitsForGang || c.seat.Ready || c.places != nil {
		return false
	}
	best := int64(math.MaxInt64)
	for _, verdict := range verdicts {
		if verdict.Fits() {
			best = min(best, c.Rank(verdict))
		}
	}
	return slices.ContainsFunc(nodes, func(n *snapshot.Node) bool {
		if n.FreedSinceLastPlan == 0 {
			return false
		}
		verdict := c.verdictOn(unique.Make(c.devicesExcluding(n, c.ReservedForOthers(n))), c.verdicts)
		return verdict.Fits() && c.Rank(verdict) < best
	})
}

// DevicesUnderStock returns the node's devices as the pod would find them under stock Kubernetes.
func (c *Cycle) DevicesUnderStock(n *snapshot.Node) snapshot.Devices {
	devices := c.devicesExcluding(n, 0)
	for _, r := range n.Reservations {
		if r.TakenUnderStock() && r.Blocks(c.Pod) {
			devices.Free &^= r.GPUs
		}
	}
	return devices
}

// LacksClaimable reports whether a DRA driver serves the node, and too few of the GPUs that the pod may have are free.
// kube-scheduler preempts nobody there, since it takes a victim's claim to stay allocated.
func (c *Cycle) LacksClaimable(n *snapshot.Node) bool {
	if !n.DRA || n.Allocator == nil {
		return false
	}
	devices := n.For(c.Request)
	_, err := Choose(devices, devices.Free, c.Request)
	return err != nil
}

// ReservedForOthers returns the GPUs of a node that the pod has to keep off, whether they are free or not.
func (c *Cycle) ReservedForOthers(n *snapshot.Node) (gpus topology.Set) {
	for _, r := range n.Reservations {
		leavesToLater := c.hasTurn && r.Ready && !r.IsFor(c.Pod)
		if leavesToLater || r.Blocks(c.Pod) {
			gpus |= r.GPUs
		}
	}
	for _, r := range nominations(c.Snapshot, n) {
		if r.IsFor(c.Pod) {
			break // among equal nominees the order decides, or each would keep the set from the other
		}
		if r.Blocks(c.Pod) {
			gpus |= r.GPUs
		}
	}
	return gpus
}

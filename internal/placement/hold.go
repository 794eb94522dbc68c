package placement

import (
	"math"
	"slices"
	"time"
	"unique"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// HoldKind says why GPUs are held.
type HoldKind string

// The kinds.
const (
	// Turn holds a set that is free, until kube-scheduler has bound the waiter.
	Turn HoldKind = "turn"
	// Drain holds a set whose GPUs come free as their holders end.
	Drain HoldKind = "drain"
	// Nominated holds the set that victims are leaving. kube-scheduler's nomination keeps only a count of GPUs,
	// so a smaller pod could still break the island that is being cleared.
	Nominated HoldKind = "nomination"
	// Reserved holds the place of a moved pod's replacement, or a set that is being cleared for an admin.
	Reserved HoldKind = "move"
)

// Hold is GPUs that are kept for a pending pod. The zero value is none.
type Hold struct {
	// For is set in the holds of a node.
	For  *Pod
	Kind HoldKind
	Node string
	// GPUs is empty for a turn on a node where we have no say in them.
	GPUs topology.Set
	// Equals is true if it applies to later pods of the same priority, and not only to those of a lower one.
	Equals bool
	Since  time.Time
	Place  GangPlace
}

// against reports whether the pod has to keep off the GPUs.
func (h Hold) against(pod *Pod) bool {
	if h.Kind == Reserved {
		return true
	}
	if h.For.Priority != pod.Priority {
		return h.For.Priority > pod.Priority
	}
	return h.Equals && h.For.ID != pod.ID && (h.Kind == Nominated || CompareWaiters(h.For, pod) < 0)
}

// Holds returns what is held on a node. No GPU is in two of them.
func (s *Snapshot) Holds(n *Node) []Hold {
	holds := slices.Concat(n.Holds, s.nominations(n))
	// A set that is about to be taken goes before one that drains, and a drain against equals before any other.
	var taken topology.Set
	for _, first := range []Hold{
		{Kind: Reserved, Equals: true}, {Kind: Turn, Equals: true}, {Kind: Nominated, Equals: true},
		{Kind: Drain, Equals: true}, {Kind: Drain},
	} {
		for i := range holds {
			if holds[i].Kind == first.Kind && holds[i].Equals == first.Equals {
				holds[i].GPUs, taken = holds[i].GPUs&^taken, taken|holds[i].GPUs
			}
		}
	}
	return slices.DeleteFunc(holds, func(h Hold) bool { return h.GPUs == 0 })
}

// nominations holds, for each nominee, the best set among the free GPUs and those of terminating pods.
func (s *Snapshot) nominations(n *Node) (holds []Hold) {
	if n.Allocator == nil || len(n.Nominees) == 0 {
		return nil
	}
	left := n.Free | s.terminating(n)&n.Healthy
	for _, nominee := range n.Nominees {
		if n.Holder(nominee.ID).Basis == Assumed {
			continue
		}
		open := left
		for _, hold := range n.Holds {
			if hold.against(nominee.Pod) {
				open &^= hold.GPUs
			}
		}
		hold := Hold{For: nominee.Pod, Kind: Nominated, Node: n.Name, Equals: true, Since: nominee.Nomination.Since}
		devices := n.For(nominee.Request)
		open &= devices.Healthy
		choice, err := devices.Choose(open, nominee.Request)
		switch {
		case err == nil && (choice.Quality == topology.Linked || !devices.CouldLink(nominee.Request)):
			hold.GPUs = choice.GPUs
		case s.recent(nominee.Nomination):
			hold.GPUs = open // its victims are not terminating yet, so any free GPU may be part of its set
		default:
			continue // its set has been taken, and kube-scheduler may never clear the nomination
		}
		holds, left = append(holds, hold), left&^hold.GPUs
	}
	return holds
}

// Kept returns the GPUs of a node that are held against the pod, whether they are free or not.
func (c *Cycle) Kept(n *Node) (gpus topology.Set) {
	for _, hold := range n.Holds {
		if hold.against(c.Pod) || c.hasTurn && hold.Kind == Turn && hold.For.ID != c.Pod.ID {
			gpus |= hold.GPUs
		}
	}
	for _, hold := range c.Snapshot.nominations(n) {
		if hold.For.ID == c.Pod.ID {
			break // among equal nominees the order decides, or each would keep the set from the other
		}
		if hold.against(c.Pod) {
			gpus |= hold.GPUs
		}
	}
	return gpus
}

// unplanned returns the GPUs that a waiter ahead of the pod may yet be given.
func (c *Cycle) unplanned(n *Node) topology.Set {
	if !c.behind {
		return 0
	}
	gpus := n.Unplanned
	for _, hold := range n.Holds {
		if hold.For.ID == c.Pod.ID {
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
	lasting := c.Kept(n)
	devices := c.without(n, lasting|c.unplanned(n))
	// A turn is over in seconds. If other waiters were told of it, each turn would cost them two writes.
	for _, hold := range n.Holds {
		if hold.Kind == Turn && !c.Pod.WaitingSince.IsZero() {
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
	if c.seat.Kind == Turn && c.seat.Node == n.Name {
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
	devices.Free = (devices.Free | c.Snapshot.terminating(n)&devices.Healthy) &^ c.Kept(n)
	return devices
}

// NeedsPlan reports whether GPUs that no plan has seen could give the pod better than these verdicts do.
func (c *Cycle) NeedsPlan(nodes []*Node, verdicts []*Verdict) bool {
	if !c.behind || c.waitsForGang || c.seat.Kind == Turn || c.places != nil {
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
		verdict := c.verdictOn(unique.Make(c.without(n, c.Kept(n))), c.verdicts)
		return verdict.Fits() && c.Rank(verdict) < best
	})
}

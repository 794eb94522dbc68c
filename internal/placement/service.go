package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// handoverTime is how long a service pod's set stays reserved after the pod has gone.
const handoverTime = 5 * time.Second

// Handover returns the reservation that keeps a holder's linked set for its replacement, given when the holder goes.
// There is none unless it is a service pod, nor if the pod is moved or preempted, since its set is then another's.
func (s *Snapshot) Handover(n *Node, h Holder, gone time.Time) Reservation {
	if !h.Service || h.Workload == "" || n.Allocator == nil {
		return Reservation{}
	}
	linked := h.GPUs.Len() > 1 && n.Healthy.Contains(h.GPUs) && n.Allocator.Topology().Linked(h.GPUs)
	preempted := h.Preempted || slices.ContainsFunc(n.Nominees, func(p *Pending) bool {
		return slices.Contains(p.Victims, h.ID)
	})
	moved := s.Moves.Plan != nil && slices.ContainsFunc(s.Moves.Plan.Moves, func(m Move) bool { return m.Pod == h.ID })
	if !linked || preempted || moved {
		return Reservation{}
	}
	owner := &Pod{ID: "after/" + h.ID, Namespace: h.Namespace, Name: h.Name + " (its replacement)"}
	owner.Workload = h.Workload
	owner.Priority = h.Priority
	return Reservation{
		Owner: owner, Reason: ReasonReplacement, Node: n.Name, GPUs: h.GPUs, BlocksSamePriority: true,
		Until: gone.Add(handoverTime),
	}
}

// TakeOver returns the pod's own reservation on the first set that a [Snapshot.Handover] will free for it, if any.
// A set is passed over once its pod is overdue, if this pod could not start there, or if an earlier waiter has it.
func (c *Cycle) TakeOver() (first Reservation) {
	for _, n := range c.Snapshot.Nodes {
		for _, left := range n.Reservations {
			isDue := c.Snapshot.Now.Before(left.Until) && (!first.Exists() || left.Until.Before(first.Until))
			if left.Reason != ReasonReplacement || !left.IsFor(c.Pod) || !isDue {
				continue
			}
			devices := c.Prospect(n)
			// A new revision can ask for more GPUs than the old one had.
			if left.GPUs.Len() >= c.Pod.GPUs {
				devices.Free &= left.GPUs
			}
			verdict := c.Fit(devices)
			if verdict.Tier == Linked && verdict.Choice.GPUs&left.GPUs != 0 && c.Filter(n, AfterTermination).OK() {
				first = Reservation{
					Reason: ReasonQueue, Node: n.Name, GPUs: verdict.Choice.GPUs, BlocksSamePriority: true,
					Until: left.Until,
				}
			}
		}
	}
	return first
}

// serviceGPUs returns the GPUs of the service pods that stay on the node.
func (n *Node) serviceGPUs() (gpus topology.Set) {
	for _, h := range n.Holders {
		if h.Service && !h.Terminating {
			gpus |= h.GPUs
		}
	}
	return gpus
}

// islandsBroken counts the islands that have no service pod yet, and would get one on these GPUs.
func (d Devices) islandsBroken(gpus topology.Set) (broken int) {
	for _, island := range d.Allocator.Topology().Islands() {
		if island&d.Services == 0 && island&gpus != 0 {
			broken++
		}
	}
	return broken
}

// serviceCost ranks the nodes for a service pod, which breaks an island for good. It is 0 on a node without NVLink.
func (d Devices) serviceCost(gpus topology.Set) int {
	if !d.hasIsland(2) {
		return 0
	}
	return 1 + d.islandsBroken(gpus)
}

// spareIslands returns a choice for a service pod that is as good in quality as the given one and breaks fewer islands,
// or else the given one. It closes one island after another for as long as the rest will do, the fullest first.
func (d Devices) spareIslands(r Request, choice allocator.Choice) allocator.Choice {
	if d.NUMA.Policy != "" || d.Own != 0 || d.islandsBroken(choice.GPUs) == 0 {
		return choice // a Topology Manager or an allocation leaves no choice
	}
	islands := d.Allocator.Topology().Islands()
	slices.SortStableFunc(islands, func(a, b topology.Set) int {
		return cmp.Compare((a & d.Free).Len(), (b & d.Free).Len())
	})
	open := d.Free
	narrowed := choice.GPUs
	for _, island := range islands {
		if island&d.Services != 0 || island&open == 0 {
			continue
		}
		other, err := d.Choose(open&^island, r)
		if err == nil && other.Quality == choice.Quality {
			open &^= island
			narrowed = other.GPUs
		}
	}
	if d.islandsBroken(narrowed) >= d.islandsBroken(choice.GPUs) {
		return choice
	}
	// The loss is the whole node's.
	graded, err := d.Allocator.Near(r.RDMA).Choose(allocator.Request{Free: d.Free, Size: r.GPUs, MustInclude: narrowed})
	if err != nil {
		return choice
	}
	return graded
}

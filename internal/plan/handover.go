package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// handover returns a reservation on the linked set that a pod of the waiter's workload is leaving, if there is one.
func (q *queue) handover(l *like) placement.Reservation {
	for _, left := range q.handovers[l.cycle.Pod.Workload] {
		if r := takeOver(l.cycle, left); r.Exists() && !l.doubt.bars(q.Node(r.Node)) {
			return r
		}
	}
	return placement.Reservation{}
}

// awaitsHandover reports whether a pod of the same workload is leaving a linked set that the pod waits for.
func awaitsHandover(c *placement.Cycle) bool {
	if c.Pod.Workload == "" || !c.LinkedOnly() {
		return false
	}
	return slices.ContainsFunc(handoversOf(c.Snapshot)[c.Pod.Workload], func(left placement.Reservation) bool {
		return takeOver(c, left).Exists()
	})
}

// takeOver returns the pod's own reservation on a set that is kept for its workload. There is none once the leaving
// pod is overdue, if the pod could not start there, or if an earlier waiter has the set.
func takeOver(c *placement.Cycle, left placement.Reservation) placement.Reservation {
	n := c.Snapshot.Node(left.Node)
	if !c.Snapshot.Now.Before(left.Until) || !c.Filter(n, placement.AfterTermination).OK() {
		return placement.Reservation{}
	}
	devices := c.Prospect(n)
	// A new revision can ask for more GPUs than the old one had.
	if left.GPUs.Len() >= c.Pod.GPUs {
		devices.Free &= left.GPUs
	}
	verdict := c.Fit(devices)
	if verdict.Tier != placement.Linked || verdict.Choice.GPUs&left.GPUs == 0 {
		return placement.Reservation{}
	}
	return placement.Reservation{
		Reason: placement.ReasonQueue, Node: n.Name, GPUs: verdict.Choice.GPUs, BlocksSamePriority: true,
		Until: left.Until,
	}
}

// handoversOf lists the sets that leaving pods keep for their workloads, the soonest first.
func handoversOf(s *placement.Snapshot) map[placement.WorkloadID][]placement.Reservation {
	found := map[placement.WorkloadID][]placement.Reservation{}
	for _, n := range s.Nodes {
		for _, r := range n.Reservations {
			if r.Reason == placement.ReasonReplacement {
				found[r.Owner.Workload] = append(found[r.Owner.Workload], r)
			}
		}
	}
	for _, sets := range found {
		slices.SortStableFunc(sets, func(a, b placement.Reservation) int { return a.Until.Compare(b.Until) })
	}
	return found
}

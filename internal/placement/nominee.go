package placement

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// HasUnlinkedVictims reports whether the pod has had victims, and they free no linked set for it. That may have been
// known when they were chosen, or another pod may have broken the set since.
func (c *Cycle) HasUnlinkedVictims(pod *snapshot.Pending) bool {
	s := c.Snapshot
	if pod.VictimsFor != snapshot.LinkedSet {
		return pod.VictimsFor == snapshot.UnlinkedSet
	}
	justChosen := s.IsRecent(pod.Nomination) || s.Now.Sub(pod.Preempting) < snapshot.VictimsShow
	return !justChosen && c.Fit(c.DevicesAfterTermination(s.Node(pod.Nomination.Node))).Tier != Linked
}

func requiresLinks(s *snapshot.Snapshot, r snapshot.Request, n *snapshot.Node) bool {
	r.DefaultPolicy = s.Policy
	policy, _ := r.PolicyOn(n.Policy)
	return policy == names.Require
}

// nominations reserves, for each nominee, the best set among the free GPUs and those of terminating pods.
func nominations(s *snapshot.Snapshot, n *snapshot.Node) (reservations []snapshot.Reservation) {
	if n.Allocator == nil || len(n.Nominees) == 0 {
		return nil
	}
	left := n.Free | s.TerminatingGPUs(n)&n.Healthy
	for _, nominee := range n.Nominees {
		if n.Holder(nominee.ID).Basis == snapshot.Assumed {
			continue
		}
		devices := n.For(nominee.Request)
		open := left & devices.Healthy
		for _, r := range n.Reservations {
			if r.Blocks(nominee.Pod) {
				open &^= r.GPUs
			}
		}
		var gpus topology.Set
		choice, err := Choose(devices, open, nominee.Request)
		switch {
		case err == nil && (choice.Quality == topology.Linked || !CouldLink(devices, nominee.Request)):
			gpus = choice.GPUs
		case s.IsRecent(nominee.Nomination):
			gpus = open // its victims are not terminating yet, so any free GPU may be part of its set
		case err == nil && nominee.VictimsFor != "" && !requiresLinks(s, nominee.Request, n):
			gpus = choice.GPUs
		default:
			continue // its set has been taken, and kube-scheduler may never clear the nomination
		}
		left &^= gpus
		reservations = append(reservations, snapshot.Reservation{
			Owner: nominee.Pod, Reason: snapshot.ReasonPreemption, Node: n.Name, GPUs: gpus, BlocksSamePriority: true,
			Since: nominee.Nomination.Since, Until: nominee.Nomination.Until,
		})
	}
	return reservations
}

// ReservationsOn returns those of a node, so cut that no GPU is in two of them.
func ReservationsOn(s *snapshot.Snapshot, n *snapshot.Node) []snapshot.Reservation {
	all := slices.Concat(n.Reservations, nominations(s, n))
	order := make([]*snapshot.Reservation, len(all))
	for i := range all {
		order[i] = &all[i]
	}
	slices.SortStableFunc(order, func(a, b *snapshot.Reservation) int { return cmp.Compare(a.Precedence(), b.Precedence()) })
	var taken topology.Set
	for _, r := range order {
		r.GPUs &^= taken
		taken |= r.GPUs
	}
	return slices.DeleteFunc(all, func(r snapshot.Reservation) bool { return r.GPUs == 0 })
}

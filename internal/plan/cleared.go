package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// addReplacement gives a pod no hold, since it has its place. It is woken once that is free.
func (p *Plan) addReplacement(q *queue, pod *snapshot.Pending) {
	p.Queue = append(p.Queue, Waiter{Pending: pod, Replaces: true})
	c := placement.NewCycle(&q.Snapshot, pod.Pod)
	fits := func(place snapshot.Assignment) bool {
		n := q.Node(place.Node)
		return pod.Attempt.WasFeasible(n) && c.Verdict(n).Fits()
	}
	if pod.Inherited || !q.Standby && pod.Attempt.Refused() && slices.ContainsFunc(q.PlacesFor(pod.Pod), fits) {
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	}
	for _, place := range q.PlacesFor(pod.Pod) {
		if n := q.Node(place.Node); n.DRA && c.Verdict(n).Fits() && c.Filter(n, snapshot.Now).OK() {
			p.watchOffer(q, n, pod.WaitingSince)
		}
	}
}

// beingLeft returns a reservation on the set that a predecessor or a move is freeing for the waiter, if there is one.
func (q *queue) beingLeft(l *like, waiter *snapshot.Pending) snapshot.Reservation {
	if handover := q.handover(l); handover.Exists() {
		handover.Since = waiter.WaitingSince
		return handover
	}
	return q.cleared(l, waiter.ID)
}

// cleared returns the drain of the set that moves are freeing for a waiter, unless an earlier waiter holds a part.
func (q *queue) cleared(l *like, waiter snapshot.PodID) snapshot.Reservation {
	if p := q.Moves.Plan; p.UnderWay() {
		for _, set := range p.Sets {
			n := q.Node(set.Node)
			if set.For == waiter && set.Set()&l.cycle.ReservedForOthers(n) == 0 && n.Name != "" {
				return snapshot.Reservation{
					Reason: snapshot.ReasonQueue, Node: set.Node, GPUs: set.Set(), BlocksSamePriority: true,
					Since: p.Began,
				}
			}
		}
	}
	return snapshot.Reservation{}
}

// reserveBeingLeft gives each member of a gang that has no turn the set that is being left for it.
// It reports whether any member got one.
func (q *queue) reserveBeingLeft(g *gang) (holds bool) {
	for _, s := range g.seats {
		if s.waiter == nil || s.hold.Exists() {
			continue
		}
		if hold := q.beingLeft(q.likeOf(s.solo(), s.waiter), s.waiter); hold.Exists() {
			s.hold, s.hold.Place, holds = hold, g.place, true
			q.reserve(s.pod, s.hold)
		}
	}
	return holds
}

// beingCleared returns the GPUs of a node that moves are freeing. No other waiter's drain may aim at them.
func (q *queue) beingCleared(n *snapshot.Node) topology.Set {
	if !q.Moves.Plan.UnderWay() {
		return 0
	}
	return q.clearedByMoves(n)
}

// clearedByMoves returns the GPUs of a node that the latest moves free, or have freed, for a pod that still waits.
func (q *queue) clearedByMoves(n *snapshot.Node) (gpus topology.Set) {
	if q.Moves.Plan == nil {
		return 0
	}
	for _, set := range q.Moves.Plan.Sets {
		if set.Node == n.Name && q.Pending[set.For] != nil {
			gpus |= set.Set()
		}
	}
	return gpus
}

// Package plan decides what is to be done for pending pods: who is next, which GPUs are held for whom, and who is in
// the way. Like placement, it works on a snapshot, and has no I/O, clock or Kubernetes types.
package plan

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Plan is what a snapshot calls for.
type Plan struct {
	// Queue has the waiters in their order.
	Queue []Waiter
	// Dismissed has the pods that were told a place, and have none while placement is switched off.
	Dismissed []*placement.Pending
	// Changes has the pods whose hold or lost turns differ from the snapshot's.
	Changes map[placement.PodID]placement.Queued
	// Wake has the pods that kube-scheduler should try again. It parks a refused pod for up to five minutes,
	// and watches neither GPUTopologies nor holds.
	Wake map[placement.PodID]Wake
	// Eviction is nil if there is none. A plan has one at most, since the next has to see what that leaves.
	Eviction *Eviction
	// Nominations holds the next state of those of the extender's own that change. The zero value ends one.
	Nominations map[*placement.Pending]placement.Nomination
}

// Waiter is a pod in the queue. Its Queued is that of this plan.
type Waiter struct {
	Pending *placement.Pending
	placement.Queued
	// LinkedOnly is true if it waits for links, and not for any GPUs.
	LinkedOnly bool
	// Hopeless is true if no node could run it even if that were empty.
	Hopeless bool
}

// Wake is why a pod should be tried again. It is woken once for each cause.
type Wake struct {
	// After is the attempt that would end otherwise now. It is nil if that is not known.
	After *placement.Attempt
	// Turn is when the pod's turn began, if that is the only cause.
	Turn time.Time
}

// Make goes through the waiters in their order. Each finds the cluster less what is held for those before it.
func Make(s *placement.Snapshot) Plan {
	p := Plan{
		Changes:     map[placement.PodID]placement.Queued{},
		Wake:        map[placement.PodID]Wake{},
		Nominations: map[*placement.Pending]placement.Nomination{},
	}
	var waiters []*placement.Pending
	for _, pod := range s.Pending {
		switch {
		case pod.Waits() && !s.PassThrough:
			waiters = append(waiters, pod)
			continue
		case pod.Inherited || s.PassThrough && pod.Attempt.Refused() && !pod.Unseen:
			p.Wake[pod.ID] = Wake{After: pod.Attempt}
		}
		if pod.Waits() && pod.Reported.Record != "" {
			p.Dismissed = append(p.Dismissed, pod)
		}
		if pod.Hold.Kind != "" && !pod.Binding { // a bind can fail, and then the turn's time goes on running
			p.Changes[pod.ID] = placement.Queued{Lost: pod.Lost}
		}
		if pod.Nomination.Ours() && s.Now.After(pod.Nomination.Until) {
			p.Nominations[pod] = placement.Nomination{}
		}
	}
	slices.SortFunc(waiters, func(a, b *placement.Pending) int { return placement.CompareWaiters(a.Pod, b.Pod) })
	if len(waiters) == 0 {
		return p
	}

	q := newQueue(s, waiters)
	for _, pod := range waiters {
		like := q.likeOf(pod)
		w := Waiter{Pending: pod, LinkedOnly: like.linkedOnly, Hopeless: like.hopeless}
		w.Lost = q.lostTurns(pod)
		if w.Hold = q.turn(like, pod); w.Hold.Kind == "" {
			w.Hold = q.drain(like, pod)
		}
		p.Queue = append(p.Queue, w)
		if w.Hold != pod.Hold || !slices.Equal(w.Lost, pod.Lost) {
			p.Changes[pod.ID] = w.Queued
		}
		p.addActions(q, like, w)
		q.hold(pod, w.Hold)
	}
	return p
}

// addActions adds what the controller has to do for a waiter.
func (p *Plan) addActions(q *queue, like *like, w Waiter) {
	pod, hasTurn := w.Pending, w.Hold.Kind == placement.Turn
	refused := pod.Attempt.Refused()
	switch {
	case pod.Inherited:
		p.Wake[pod.ID] = Wake{}
	case q.Standby: // its attempts are old, and the extender at work acts
	case !refused: // kube-scheduler follows its own reasons by itself
	case hasTurn && !pod.Attempt.Asked(q.Node(w.Hold.Node)):
		p.Wake[pod.ID] = Wake{Turn: w.Hold.Since}
	case hasTurn || q.fitsWhereAsked(like, pod.Attempt):
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	case !pod.Nomination.Ours() && !q.Clearing(pod.Nomination):
		p.addEviction(like, pod)
	}
	if pod.Nomination.Ours() {
		p.followNomination(like.cycle, pod)
	}
}

// followNomination sees a node that is being cleared through, so that a pod has victims on one node at a time.
func (p *Plan) followNomination(c *placement.Cycle, pod *placement.Pending) {
	s, nomination := c.Snapshot, pod.Nomination
	node := s.Node(nomination.Node)
	switch fits := c.Verdict(node).Fits(); {
	case !fits && (s.Clearing(nomination) || new(c.Fit(c.Prospect(node))).Fits()):
		if nomination.Until.Sub(s.Now) < placement.NominationLife*2/3 {
			nomination.Until = s.Now.Add(placement.NominationLife)
			p.Nominations[pod] = nomination
		}
	case !fits || s.Now.After(nomination.Until):
		p.Nominations[pod] = placement.Nomination{}
	}
}

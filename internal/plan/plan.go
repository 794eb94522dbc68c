// Package plan decides what is to be done for pending pods: who is next, which GPUs are held for whom, and who is in
// the way. Like placement, it works on a snapshot, and has no I/O, clock or Kubernetes types.
package plan

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// Plan is what a snapshot calls for.
type Plan struct {
	// Queue has the waiters in their order.
	Queue []Waiter
	// Dismissed has the pods that were told a place, and have none while placement is switched off.
	Dismissed []*snapshot.Pending
	Changes   snapshot.Changes
	// Wake has the pods that kube-scheduler should try again. It parks a refused pod for up to five minutes,
	// and watches neither GPUTopologies nor holds.
	Wake map[snapshot.PodID]Wake
	// Stalled is true if a waiter has not taken the GPUs that a DRA driver has free for it.
	Stalled bool
	// Disruption is the victims that the extender is to evict for priority, or nil. A plan has one at most, since the
	// next has to see what that leaves.
	Disruption *Disruption
	// Nominations holds the next state of those of the extender's own that change. The zero value ends one.
	Nominations map[*snapshot.Pending]snapshot.Nomination
}

// Waiter is a pod in the queue. Its Queued is that of this plan.
type Waiter struct {
	Pending *snapshot.Pending
	snapshot.Queued
	// Fallback is why it no longer waits for links, if its wait is over.
	Fallback snapshot.FallbackReason
	// LinkedOnly is true if it waits for links, and not for any GPUs.
	LinkedOnly bool
	// Hopeless is true if no node could run it even if that were empty.
	Hopeless bool
	// Replaces is true if it stands in for a pod that was moved, and has a place for that reason.
	Replaces bool
	// Gang is nil for a pod that stands by itself.
	Gang *GangStatus
}

// Wake is why a pod should be tried again. It is woken once for each cause.
type Wake struct {
	// After is the attempt that would end otherwise now. It is nil if that is not known.
	After *snapshot.Attempt
	// Turn is when the pod's turn began, if that is the only cause.
	Turn time.Time
}

// Make goes through the waiters in their order. Each finds the cluster less what is held for those before it.
func Make(s *snapshot.Snapshot) Plan {
	p := Plan{
		Changes: snapshot.Changes{
			Pods: map[snapshot.PodID]snapshot.Queued{}, Gangs: map[snapshot.GangID]snapshot.Decision{},
		},
		Wake:        map[snapshot.PodID]Wake{},
		Nominations: map[*snapshot.Pending]snapshot.Nomination{},
	}
	for _, pod := range s.Pending {
		switch {
		case pod.Waits() && !s.PassThrough:
			continue
		case pod.Inherited || s.PassThrough && pod.Attempt.Refused() && !pod.Unseen:
			p.Wake[pod.ID] = Wake{After: pod.Attempt}
		}
		if pod.Waits() && pod.Reported.Record != "" {
			p.Dismissed = append(p.Dismissed, pod)
		}
		// A bind can fail, and then the turn's time goes on running.
		if (pod.Reservation.Exists() || pod.FallbackSet.Exists()) && !pod.Binding {
			p.Changes.Pods[pod.ID] = snapshot.Queued{Expired: pod.Expired, Wait: snapshot.Wait{Since: pod.Wait.Since}}
		}
		if pod.Nomination.Ours() && s.Now.After(pod.Nomination.Until) {
			p.Nominations[pod] = snapshot.Nomination{}
		}
	}
	waiters := waitersOf(s)
	if len(waiters) == 0 && len(s.Gangs) == 0 {
		return p
	}

	q := newQueue(s, waiters)
	entries, loose := q.lineUp(waiters)
	for _, id := range loose {
		p.Changes.Gangs[id] = snapshot.Decision{ScheduleIndividually: true}
	}
	q.lineUpRivals(entries)
	for _, entry := range entries {
		if entry.gang != nil {
			p.addGang(q, entry.gang)
		} else {
			p.addPod(q, entry.waiter)
		}
	}
	for _, w := range p.Queue {
		if !w.Equal(w.Pending.Queued) {
			p.Changes.Pods[w.Pending.ID] = w.Queued
		}
	}
	return p
}

// waitersOf returns the queue, in its order.
func waitersOf(s *snapshot.Snapshot) (waiters []*snapshot.Pending) {
	for _, pod := range s.Pending {
		if pod.Waits() && !s.PassThrough {
			waiters = append(waiters, pod)
		}
	}
	slices.SortFunc(waiters, func(a, b *snapshot.Pending) int { return snapshot.CompareWaiters(a.Pod, b.Pod) })
	return waiters
}

// addPod decides how long a pod that stands by itself waits, what is reserved for it, and what is to be done for it.
func (p *Plan) addPod(q *queue, pod *snapshot.Pending) {
	if q.PlacesFor(pod.Pod) != nil {
		q.setRival(pod.Pod, false)
		p.addReplacement(q, pod)
		return
	}
	w := Waiter{Pending: pod}
	w.Expired = q.lostTurns(pod)
	w.Planned = pod.Gang != nil
	w.BeyondMinCount = pod.Gang != nil
	// A pod beyond its gang's size starts after the gang.
	gang := q.GangOf(pod.Pod)
	followsGang := gang != nil && gang.Placed == nil && !p.Changes.Gangs[gang.ID].ScheduleIndividually
	q.setRival(pod.Pod, !followsGang)
	w.Wait.Since = pod.Wait.Since
	if !followsGang {
		w.Wait = q.waitOf(pod)
	}
	asPlanned := pod.Pod
	w.Fallback = w.Wait.Fallback(q.Now)
	if w.Fallback != "" {
		asPlanned = fallenBack(pod.Pod)
	}
	like := q.likeOf(asPlanned, pod)
	w.LinkedOnly = like.linkedOnly
	w.Hopeless = like.hopeless
	if !followsGang {
		w.Reservation = q.reservationFor(like, pod)
		p.addActions(q, like, w, snapshot.TopologyDomain{})
		if q.needsFallbackSet(w) {
			w.FallbackSet = q.fallbackSet(w)
		}
		q.reserve(pod.Pod, w.Reservation)
		q.reserve(pod.Pod, w.FallbackSet)
	}
	p.Queue = append(p.Queue, w)
}

// reservationFor returns the best that the waiter can have: a set that is free, one that is being left for it, or one
// that should come free by itself.
func (q *queue) reservationFor(l *like, pod *snapshot.Pending) snapshot.Reservation {
	if turn := q.turn(l, pod); turn.Exists() {
		return turn
	}
	if left := q.beingLeft(l, pod); left.Exists() {
		return left
	}
	return q.drain(l, pod)
}

// addActions adds what the controller has to do for a waiter.
func (p *Plan) addActions(q *queue, like *like, w Waiter, area snapshot.TopologyDomain) {
	pod, hasTurn := w.Pending, w.Reservation.Ready
	refused := pod.Attempt.Refused()
	p.watchTurn(q, w.Reservation)
	switch {
	case pod.Inherited:
		p.Wake[pod.ID] = Wake{}
	case q.Standby: // its attempts are old, and the extender at work acts
	case !refused: // kube-scheduler follows its own reasons by itself
		p.addDisruptionForClaim(q, like, w, area)
	case hasTurn && !pod.Attempt.WasFeasible(q.Node(w.Reservation.Node)):
		p.wakeForTurn(q, w)
	case hasTurn || q.fitsWhereAsked(like, pod.Attempt, area):
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	case !pod.Nomination.Ours() && !q.Clearing(pod.Nomination):
		p.addDisruption(like, pod, area)
	}
	if pod.VictimsWithheld && !hasTurn && !q.Standby && !like.stillNeedsNoVictims(pod) {
		p.Wake[pod.ID] = Wake{After: pod.Attempt} // kube-scheduler cannot see that it may now preempt
	}
	if pod.Nomination.Ours() {
		p.followNomination(like.cycle, pod)
	}
}

// wakeForTurn has kube-scheduler try a waiter on the node of its turn, once the turn's time runs.
func (p *Plan) wakeForTurn(q *queue, w Waiter) {
	if q.turnRuns(w.Reservation.Node) {
		p.Wake[w.Pending.ID] = Wake{Turn: w.Reservation.Since}
	}
}

// addDisruptionForClaim is for a waiter that kube-scheduler's own filters may keep from the extender.
func (p *Plan) addDisruptionForClaim(q *queue, like *like, w Waiter, area snapshot.TopologyDomain) {
	nomination := w.Pending.Nomination
	if q.hasDRA && !w.Reservation.Ready && !nomination.Ours() && !q.Clearing(nomination) {
		p.addDisruption(like, w.Pending, area)
	}
}

// followNomination sees a node that is being cleared through, so that a pod has victims on one node at a time.
func (p *Plan) followNomination(c *placement.Cycle, pod *snapshot.Pending) {
	s, nomination := c.Snapshot, pod.Nomination
	node := s.Node(nomination.Node)
	switch fits := c.Verdict(node).Fits(); {
	case !fits && (s.Clearing(nomination) || new(c.Fit(c.DevicesAfterTermination(node))).Fits()):
		if nomination.Until.Sub(s.Now) < snapshot.NominationLife*2/3 {
			nomination.Until = s.Now.Add(snapshot.NominationLife)
			p.Nominations[pod] = nomination
		}
	case !fits || s.Now.After(nomination.Until):
		p.Nominations[pod] = snapshot.Nomination{}
	}
}

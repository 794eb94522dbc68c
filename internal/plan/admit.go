package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// addGang gives all members their turns, or none. One that has started takes what it can get.
func (p *Plan) addGang(q *queue, g *gang) {
	var decision snapshot.Decision
	if g.status.Possible() {
		g.eachWaiter(func(s *seat) { q.setRival(s.waiter.Pod, true) })
		decision = q.seatGang(g)
	}
	for _, s := range g.seats {
		if s.hold.Ready {
			q.reserve(s.pod, s.hold)
		}
		if s.waiter == nil && s.hold.Exists() {
			room := s.hold
			room.Owner = s.pod
			decision.Rooms = append(decision.Rooms, room)
		}
	}
	p.Changes.Gangs[g.ID] = decision

	first := len(p.Queue)
	for _, s := range g.seats {
		if s.waiter != nil {
			like := q.likeOf(s.solo(), s.waiter)
			w := Waiter{Pending: s.waiter, LinkedOnly: like.linkedOnly, Hopeless: like.hopeless, Gang: &g.status}
			w.Queued = snapshot.Queued{Reservation: s.hold, Expired: q.lostTurns(s.waiter), Planned: true}
			w.Wait.Since = s.waiter.Wait.Since
			if s.pod.MayFallBack() && g.status.Possible() {
				w.Wait = g.wait
				w.Fallback = g.wait.Fallback(q.Now)
			}
			p.addMemberActions(q, like, w, decision)
			p.Queue = append(p.Queue, w)
		}
	}
	if g.status.Possible() && !q.reserveBeingLeft(g) {
		q.drainGang(g, decision)
	}
	for i := range p.Queue[first:] {
		w, s := &p.Queue[first+i], g.seats[i]
		w.Reservation = s.hold
		if set := g.fallbackSets[s]; set.GPUs != 0 && q.needsFallbackSet(*w) {
			w.FallbackSet = snapshot.Reservation{Reason: snapshot.ReasonFallback, Node: set.Node, GPUs: set.GPUs}
			q.reserve(s.pod, w.FallbackSet)
		}
	}
}

// seatGang sets the seats' turns.
func (q *queue) seatGang(g *gang) (decision snapshot.Decision) {
	areas := q.areas(g.Within)
	if g.Placed != nil {
		area, _ := q.DomainOf(q.Node(g.Placed[0].Node), g.Within)
		areas = []snapshot.TopologyDomain{area}
	}
	best, whole := q.findSeats(g, areas)
	if !whole && g.Placed == nil {
		return decision
	}

	ready := g.status.Missing == 0 || q.Now.Sub(g.place.Since) >= gatherFor
	for _, s := range g.seats {
		s.hold = best.holds[s]
		ready = ready && (s.waiter == nil || !s.hold.Exists() || q.confirmed(s.waiter, s.hold))
	}
	if decision.Domain = best.area; ready || g.Placed != nil {
		decision.Admitted = cmp.Or(g.Admitted, q.Now)
	}
	// The time of a turn begins again once the pod may take it.
	for _, s := range g.seats {
		stays := s.old.Ready && s.old.Node == s.hold.Node && s.old.Owner == nil
		if !s.hold.Exists() {
			continue
		}
		s.hold.Since = q.Now
		if stays && q.turnRuns(s.hold.Node) && g.Admitted.IsZero() == decision.Admitted.IsZero() {
			s.hold.Since = s.old.Since
		}
	}
	return decision
}

// findSeats returns the turns that the gang can have now, and decides its wait on the way. whole is true if all members
// have one, or the rest can preempt for one.
func (q *queue) findSeats(g *gang, areas []snapshot.TopologyDomain) (best *trial, whole bool) {
	// 1. Try the members as they are, and as if they had fallen back.
	linked := q.bestTrial(g, areas)
	unlinked := linked
	now := chances{linked: len(linked.holds) == len(g.seats)}
	if !now.linked && slices.ContainsFunc(g.seats, func(s *seat) bool { return s.pod.MayFallBack() }) {
		g.asFallenBack(func() { unlinked = q.bestTrial(g, areas) })
	}
	seatsMore := len(unlinked.holds) > len(linked.holds)
	// The members of a gang that has started go one by one.
	now.unlinked = seatsMore && (len(unlinked.holds) == len(g.seats) || g.Placed != nil)

	// 2. If neither will do, try victims. Members that have free GPUs then take those, linked or not.
	var area snapshot.TopologyDomain
	var preempts bool
	if !now.linked && !now.unlinked {
		g.asFallenBack(func() { area, preempts = q.fitsByPreemption(g, areas) })
	}
	now.needsVictims = preempts && seatsMore

	// 3. Decide the wait. While that lasts, victims are taken for links only if the admin says so.
	g.wait = q.gangWait(g, now)
	best = linked
	if g.wait.Fallback(q.Now) != "" {
		g.setFallenBack(true)
		best = unlinked
	} else if now.unlinked && q.EvictFor.Covers(names.Auto) {
		area, preempts = q.fitsByPreemption(g, areas)
	}
	if now.unlinked {
		g.fallbackSets = unlinked.holds
	}
	g.status.Ready = len(g.Placed) + len(best.holds)
	if preempts {
		return q.try(g, area), true
	}
	return best, len(best.holds) == len(g.seats)
}

// confirmed reports whether kube-scheduler has let a member pass on the node of its turn. No member starts until all
// have, since it knows of more rules than a snapshot does. An affinity or a spread may let it pass on that node only
// once its fellows are bound.
func (q *queue) confirmed(pod *snapshot.Pending, turn snapshot.Reservation) bool {
	return pod.RequiredAffinityTerms != nil ||
		(pod.Attempt != nil && (pod.SpreadConstraints != nil || pod.Attempt.WasFeasible(q.Node(turn.Node))))
}

// turnIsOver reports whether a member has had its time. kube-scheduler needs longer for a large gang.
func (q *queue) turnIsOver(pod *snapshot.Pending, gang *snapshot.Gang) bool {
	const perMember = 50 * time.Millisecond
	waitsForOthers := gang.Admitted.IsZero() && q.confirmed(pod, pod.Reservation)
	return !waitsForOthers && q.Now.Sub(pod.Reservation.Since) >= turnTime+time.Duration(gang.Size)*perMember
}

// addMemberActions has kube-scheduler try a member when it has a node to confirm, and when it may start.
func (p *Plan) addMemberActions(q *queue, like *like, w Waiter, decision snapshot.Decision) {
	pod := w.Pending
	switch admitted := decision.Admitted; {
	case pod.Inherited || q.Standby:
		p.addActions(q, like, w, decision.Domain)
	case admitted.IsZero() && w.Reservation.Ready && !q.confirmed(pod, w.Reservation):
		p.wakeForTurn(q, w)
		p.watchTurn(q, w.Reservation)
	case admitted.IsZero():
	case pod.Attempt == nil || pod.Attempt.At.Before(admitted):
		p.Wake[pod.ID] = Wake{Turn: admitted}
		p.watchTurn(q, w.Reservation)
		p.addDisruptionForClaim(q, like, w, decision.Domain)
		if pod.Nomination.Ours() {
			p.followNomination(like.cycle, pod)
		}
	default:
		p.addActions(q, like, w, decision.Domain)
	}
}

package search

import (
	"slices"
	"time"
)

// readyLimit allows for kube-scheduler to come back by itself to a pod that it has parked.
const readyLimit = parkedFor + time.Minute

var (
	fillsBesideService = mustOccur("a reservation fills on a node that has a service pod")
	boundBesideKept    = mustOccur("a pod that needs CPUs or memory starts beside a reservation that blocks it")
)

// soundReservations checks that a reservation aims at room that its owner can get, keeps that room, and is taken once
// it is ready.
type soundReservations struct {
	indifferent
	world *world
	// served has the workloads that have had a reservation.
	served []string
}

func (s *soundReservations) check() {
	w := s.world
	for _, r := range w.reservations {
		if !slices.Contains(s.served, r.workload) {
			s.served = append(s.served, r.workload)
			s.countFirst(r)
		}
		if n := w.node(r.node); n != nil {
			s.checkTarget(r, n)
		}
	}
	for o, own := range w.reservationsByOwner() {
		hasPod := slices.ContainsFunc(own, func(r reservation) bool { return r.pod != nil })
		if hasPod && !slices.ContainsFunc(own, reservation.isFilling) {
			w.tolerate(breach{"a ready reservation is taken", o}, readyLimit, "%v has been ready", own)
		}
	}
}

func (s *soundReservations) countFirst(r reservation) {
	w := s.world
	n := w.node(r.node)
	w.countIf(r.isFilling() && n != nil && slices.ContainsFunc(w.podsOn(n), (*pod).staysForGood), fillsBesideService)
}

func (s *soundReservations) checkTarget(r reservation, n *node) {
	w := s.world
	for _, p := range where(w.podsOn(n), (*pod).staysForGood) {
		if r.waitsFor(p) {
			w.tolerate(breach{"no reservation waits for a service pod", r}, s.timeForVictims(r, n),
				"%v has waited for %v", r, p)
		}
	}
	if r.pod == nil {
		return
	}
	forGood := w.stockRoomOnly((*pod).staysForGood).without(r.pod)
	isAllowed := matchesNodeAffinity(r.pod, n) && reachesVolumes(r.pod, n) && forGood.meetsAntiAffinity(r.pod, n)
	if !isAllowed || !r.pod.fitBeside(forGood.used(n)) {
		w.tolerate(breach{"no reservation aims at a node that is ruled out", r}, s.timeForVictims(r, n),
			"%v has aimed at a node that its pod cannot use even after all pods that end", r)
	}
}

// timeForVictims returns how long the pods on reserved GPUs may go on running. Nobody takes victims for a member before
// it exists, and only kube-scheduler breaks a budget, when it next tries the pod.
func (s *soundReservations) timeForVictims(r reservation, n *node) time.Duration {
	hasBudget := func(p *pod) bool { return p.workload.Budget != "" }
	switch {
	case r.reason != forPreemption:
		return 0
	case r.pod == nil:
		return roomLimit + readyLimit
	case slices.ContainsFunc(s.world.podsOn(n), hasBudget):
		return readyLimit
	}
	return 0
}

// bound checks that the pod leaves the CPUs and the memory that the owners of the node's reservations need.
func (s *soundReservations) bound(p *pod) {
	w := s.world
	if !p.hasGPUs() {
		return
	}
	blocking := where(w.atLastBind, func(r reservation) bool { return r.node == p.node.Name && s.blocks(r, p) })
	leaving := where(w.podsOn(p.node), func(other *pod) bool {
		isAwaited := slices.ContainsFunc(blocking, func(r reservation) bool { return r.waitsFor(other) })
		return other.isTerminating() || isAwaited
	})
	var needed requests
	for _, waiter := range w.pods {
		if slices.ContainsFunc(blocking, func(r reservation) bool { return r.pod == waiter }) {
			needed = needed.plus(waiter.requests)
		}
	}
	used := w.layout().without(append(leaving, p)...).used(p.node)
	w.countIf(needed != requests{} && p.requests != requests{}, boundBesideKept)
	if needed.fitBeside(used) && !needed.fitBeside(used.plus(p.requests)) {
		w.violate("a reservation keeps CPUs and memory", "%v takes what %v needs", p, blocking)
	}
}

// blocks reports whether a reservation surely comes before the pod. An equal that has a reservation of its own, or
// whose gang has started, may be ahead in the queue.
func (s *soundReservations) blocks(r reservation, p *pod) bool {
	if r.pod == nil || !r.pod.isPending() || r.pod.workload == p.workload {
		return false
	}
	if r.priority != p.priority() {
		return r.priority > p.priority()
	}
	isOwn := func(other reservation) bool { return other.workload == p.workload.Name }
	mayBeAhead := p.workload.Kind.isGang() || slices.ContainsFunc(s.world.atLastBind, isOwn)
	return r.blocksEquals && !mayBeAhead && p.created.Sub(r.pod.created) > noticed
}

package search

import (
	"slices"
	"strings"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// holdLimit is the percentage of the GPUs that stalled reservations may leave idle.
	holdLimit = 10
	// firstStall is how long an owner's first reservation may go without gaining a GPU.
	firstStall = time.Hour
)

var (
	lapsed           = mustOccur("a stalled reservation lapses")
	reservedAgain    = mustOccur("an owner reserves again after a lapse")
	restartedInStall = mustOccur("the extender restarts while a reservation stalls")
)

// boundedStalls checks that filling reservations leave many GPUs idle only while they make progress.
type boundedStalls struct {
	indifferent
	world  *world
	stalls map[owner]*stall
}

// stall is the progress of one owner's reservations.
type stall struct {
	allowed time.Duration
	// began is zero while the owner has no filling reservation.
	began, gainedAt time.Time
	// earlier is how long its reservations have lasted before breaks of less than an hour.
	earlier time.Duration
	// missedAt is when its reservations were first missed. They may come back at once, as after a restart.
	missedAt time.Time
	// idle counts the reserved GPUs that are free, and awaited are the pods on the others.
	idle    int
	awaited []*pod
}

func (b *boundedStalls) check() {
	w := b.world
	byOwner := w.reservationsByOwner()
	for o, s := range b.stalls {
		if !s.began.IsZero() && !slices.ContainsFunc(byOwner[o], reservation.isFilling) {
			b.miss(o, s)
		}
	}

	var stalled []reservation
	for o, own := range byOwner {
		if !slices.ContainsFunc(own, reservation.isFilling) {
			continue
		}
		if b.stalls[o] == nil {
			b.stalls[o] = &stall{allowed: firstStall}
		}
		s := b.stalls[o]
		b.follow(s, own)
		if w.reached(s.gainedAt.Add(s.allowed)) {
			stalled = append(stalled, own...)
		}
	}

	gpus := 0
	for _, n := range w.nodes {
		gpus += n.links.Len()
	}
	idle := w.idleIn(stalled)
	if 100*idle > holdLimit*gpus {
		w.tolerate(breach{rule: "a stalled reservation lapses"}, time.Minute,
			"%d of %d GPUs have been idle beyond the allowed stall of %v", idle, gpus, stalled)
	}
}

func (b *boundedStalls) follow(s *stall, own []reservation) {
	w := b.world
	idle := w.idleIn(own)
	if s.began.IsZero() {
		if time.Since(s.missedAt) > firstStall+slack {
			s.earlier = 0
		}
		s.began = time.Now()
		s.gainedAt = s.began
		w.countIf(s.allowed > firstStall, reservedAgain)
	}
	// A GPU that came free is a gain even if a pod ahead in the queue has taken it since.
	if idle > s.idle || slices.ContainsFunc(s.awaited, func(p *pod) bool { return p.gone }) {
		s.gainedAt = time.Now()
	}
	s.idle = idle
	s.awaited = where(w.pods, func(p *pod) bool {
		return slices.ContainsFunc(own, func(r reservation) bool { return r.waitsFor(p) })
	})
	s.missedAt = time.Time{}
}

// miss ends a stall whose reservations stay away. Any end of one that was old enough to lapse counts as a lapse.
// So does one that a pod is told of, since a reservation does not show while it yields to another.
func (b *boundedStalls) miss(o owner, s *stall) {
	w := b.world
	if s.missedAt.IsZero() {
		s.missedAt = time.Now()
	}
	if !w.reached(s.missedAt.Add(noticed)) {
		return
	}
	stalledFor := s.missedAt.Sub(s.gainedAt)
	w.countIf((stalledFor-s.allowed).Abs() < slack, lapsed)
	s.earlier += s.missedAt.Sub(s.began)
	isTold := func(p *pod) bool {
		isOwn := p == o.pod || p.workload.Name == o.workload
		told := p.Annotations[names.QueueAnnotation]
		return isOwn && p.isPending() && strings.Contains(told, "stood idle for too long")
	}
	if s.earlier > s.allowed-slack || slices.ContainsFunc(w.pods, isTold) {
		s.earlier = 0
		s.allowed = 2 * max(s.allowed, stalledFor)
	}
	s.began = time.Time{}
}

func (b *boundedStalls) restarted() {
	for _, s := range b.stalls {
		b.world.countIf(!s.began.IsZero() && s.idle > 0 && time.Since(s.gainedAt) > time.Minute, restartedInStall)
	}
}

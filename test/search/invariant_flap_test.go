package search

import (
	"slices"
	"time"
)

// mostReturns is how often the same reservation may be made while nothing changes. Backoffs double, so that lapses
// explain no more in the longest story.
const mostReturns = 4

// steadyReservations checks that reservations do not come and go while nothing else changes.
type steadyReservations struct {
	indifferent
	world *world
	last  []reservation
	// made counts how often each reservation has been made since the change at countedFrom.
	made        map[reservation]int
	countedFrom time.Time
}

func (s *steadyReservations) check() {
	w := s.world
	if s.made == nil || w.changedAt.After(s.countedFrom) {
		s.made = map[reservation]int{}
		s.countedFrom = w.changedAt
	}
	for _, r := range w.reservations {
		if slices.Contains(s.last, r) {
			continue
		}
		s.made[r]++
		if s.made[r] > mostReturns {
			w.violate("no reservation comes and goes", "%v has been made %d times, and nothing has changed for %v",
				r, s.made[r], time.Since(w.changedAt).Round(time.Second))
		}
	}
	s.last = w.reservations
}

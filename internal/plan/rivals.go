package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// linkedSets are the linked sets that the waiters of one shape could use, and who else waits for them.
// Nodes are looked at only as far as an answer needs.
type linkedSets struct {
	pod   *snapshot.Pod
	cycle *placement.Cycle
	// waiting counts the waiters of this shape that have no ready reservation.
	waiting int
	// count is that of the sets on the first looked nodes of the queue, and nodes lists those that have any.
	count, looked int
	nodes         []int
	// noSet is why there is none, once that is known.
	noSet snapshot.FallbackReason
	// rivals are the shapes whose waiters could take one of the sets first, or nil until that is needed.
	rivals []*linkedSets
}

// setsOf returns those of a waiter's shape. A shape includes the size and the priority.
func (q *queue) setsOf(pod *snapshot.Pod) *linkedSets {
	shape := q.antiAffinities.ShapeOf(pod)
	if q.sets[shape] == nil {
		q.sets[shape] = &linkedSets{pod: pod}
	}
	return q.sets[shape]
}

// setRival notes whether a waiter competes for linked sets, which it does unless it has a ready reservation.
func (q *queue) setRival(pod *snapshot.Pod, competes bool) {
	if pod.GPUs < 2 || q.rivals[pod.ID] == competes {
		return
	}
	q.rivals[pod.ID] = competes
	change := 1
	if !competes {
		change = -1
	}
	q.setsOf(pod).waiting += change
	q.rivalsOfSize[pod.GPUs] += change
}

// on counts the sets of one node.
func (s *linkedSets) on(q *queue, node int) int {
	if s.cycle == nil {
		s.cycle = placement.NewCycle(&q.Snapshot, newcomer(s.pod))
	}
	return s.cycle.LinkedSets(q.Nodes[node])
}

// atLeast reports whether there are so many sets.
func (s *linkedSets) atLeast(q *queue, sets int) bool {
	for ; s.count < sets && s.looked < len(q.Nodes); s.looked++ {
		if found := s.on(q, s.looked); found > 0 {
			s.count += found
			s.nodes = append(s.nodes, s.looked)
		}
	}
	return s.count >= sets
}

// whyNone returns why no set counts, or the empty reason if one does.
func (s *linkedSets) whyNone(q *queue) snapshot.FallbackReason {
	if s.noSet == "" && len(q.Nodes) > 0 && !s.atLeast(q, 1) {
		s.noSet = s.cycle.WhyNoSet()
	}
	return s.noSet
}

// areOutnumbered reports whether there are sets, and more pods wait for them. The plan goes from the oldest waiter to
// the youngest, and one that falls back has a ready reservation, so the oldest fall back until the rest are served.
func (s *linkedSets) areOutnumbered(q *queue) bool {
	if s.atLeast(q, q.rivalsOfSize[s.pod.GPUs]) || s.count == 0 {
		return false
	}
	if s.rivals == nil {
		for _, other := range q.sets {
			comesFirst := other.pod.GPUs == s.pod.GPUs && other.pod.Priority >= s.pod.Priority
			couldUse := func(node int) bool { return other.on(q, node) > 0 }
			if other == s || (comesFirst && slices.ContainsFunc(s.nodes, couldUse)) {
				s.rivals = append(s.rivals, other)
			}
		}
	}
	waiting := 0
	for _, rival := range s.rivals {
		waiting += rival.waiting
	}
	return waiting > s.count
}

// lineUpRivals counts the waiters that the last plan left without a ready reservation. A gang that can never start is
// nobody's rival.
func (q *queue) lineUpRivals(entries []entry) {
	add := func(pod *snapshot.Pending) {
		if pod.GPUs > 1 {
			q.setsOf(pod.Pod)
			q.setRival(pod.Pod, !pod.Reservation.Ready)
		}
	}
	for _, e := range entries {
		switch {
		case e.gang == nil:
			add(e.waiter)
		case e.gang.status.Possible():
			e.gang.eachWaiter(func(s *seat) { add(s.waiter) })
		}
	}
}

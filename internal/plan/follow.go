package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

const (
	// evictedWithin is how long after a plan's beginning the watch may take to show its victims terminating.
	evictedWithin = time.Minute
	// replacedWithin is how long a place is held once the victims have gone. A Job waits before it makes a pod again.
	replacedWithin = time.Minute
	// readyWithin is how long the next plan then waits for the replacements to be ready.
	readyWithin = 10 * time.Minute
)

// Follow returns the state that the plan under way has come to.
func Follow(s *placement.Snapshot) placement.MovePlan {
	p := *s.Moves.Plan
	p.Moves = slices.Clone(p.Moves)
	left, ready := true, true
	for i := range p.Moves {
		move := &p.Moves[i]
		arrive(s, move, p.Moves)
		left, ready = left && victimOf(s, *move).Pod == nil, ready && move.Ready
	}
	if left && p.Left.IsZero() {
		p.Left = s.Now
	}
	if failure := failureOf(s, &p); failure != "" || left && ready {
		p.Ended, p.Failure = s.Now, cmp.Or(p.Failure, failure)
	}
	return p
}

func victimOf(s *placement.Snapshot, move placement.Move) placement.Holder {
	return s.Node(move.From.Node).Holder(move.Pod)
}

// arrive notes the replacement, once that is bound, and whether it is ready.
func arrive(s *placement.Snapshot, move *placement.Move, all []placement.Move) {
	n := s.Node(move.To.Node)
	for _, h := range n.Holders {
		if !move.ReplacedBy(h.Pod) || h.Basis == placement.Assumed || h.Terminating {
			continue
		}
		claimed := slices.ContainsFunc(all, func(other placement.Move) bool {
			return other.Replacement == h.Name && other.Namespace == h.Namespace
		})
		// A Topology Manager may have given it other GPUs.
		if move.Replacement == "" && !claimed && (h.GPUs&move.To.Set() != 0 || n.NUMA.Policy != "") {
			move.Replacement = h.Name
		}
		move.Ready = move.Ready || move.Replacement == h.Name && !h.Unready
	}
}

// failureOf says why the plan has to end now. It is empty if it need not.
func failureOf(s *placement.Snapshot, p *placement.MovePlan) string {
	switch {
	case s.PassThrough:
		return "placement was switched off"
	case p.Left.IsZero() && slices.ContainsFunc(p.Sets, func(set placement.ClearedSet) bool {
		return set.For != "" && (s.Pending[set.For] == nil || s.Pending[set.For].Terminating)
	}) && !anyBound(s, p):
		return "the pod that the moves were for no longer waits"
	}
	sinceLeft := time.Duration(0)
	if !p.Left.IsZero() {
		sinceLeft = s.Now.Sub(p.Left)
	}
	for _, move := range p.Moves {
		switch victim := victimOf(s, move).Pod; {
		case victim != nil && (s.Stuck(victim) || !victim.Terminating && s.Now.Sub(p.Began) >= evictedWithin):
			return "an evicted pod has not ended"
		case move.Replacement != "" && !move.Ready && sinceLeft >= readyWithin:
			return "a replacement has not become ready"
		case move.Replacement != "":
		case !placeStands(s, move):
			return "the place that was held for a replacement has been lost"
		case sinceLeft >= turnTime && isRefused(s, move):
			return "kube-scheduler has kept a replacement off the place that was held for it"
		case sinceLeft >= replacedWithin:
			return "no replacement has come for an evicted pod"
		}
	}
	return ""
}

// anyBound reports whether a pod that the plan is for has started on its set, which a part of the victims has left.
func anyBound(s *placement.Snapshot, p *placement.MovePlan) bool {
	return slices.ContainsFunc(p.Sets, func(set placement.ClearedSet) bool {
		return s.Node(set.Node).Holder(set.For).Pod != nil
	})
}

// placeStands reports whether the GPUs that are held for a replacement are still to be had.
func placeStands(s *placement.Snapshot, move placement.Move) bool {
	n := s.Node(move.To.Node)
	usable := n.Free
	for _, h := range n.Holders {
		if h.ID == move.Pod || move.ReplacedBy(h.Pod) {
			usable |= h.GPUs & n.Healthy
		}
	}
	return n.Closed() == "" && usable.Contains(move.To.Set())
}

// isRefused reports whether a replacement has waited for as long as a turn lasts.
func isRefused(s *placement.Snapshot, move placement.Move) bool {
	for _, pod := range s.Pending {
		if pod.Waits() && move.ReplacedBy(pod.Pod) && s.Now.Sub(pod.WaitingSince) >= turnTime {
			return true
		}
	}
	return false
}

// Stands reports whether a plan whose holds have just begun could still be carried out.
// Pods may have been bound while it was made.
func Stands(s *placement.Snapshot) bool {
	p := s.Moves.Plan
	return p.UnderWay() && failureOf(s, p) == "" && !slices.ContainsFunc(p.Sets, func(set placement.ClearedSet) bool {
		n := s.Node(set.Node)
		return n.Closed() != "" || slices.ContainsFunc(n.Holders, func(h placement.Holder) bool {
			isVictim := slices.ContainsFunc(p.Moves, func(move placement.Move) bool { return move.Pod == h.ID })
			return h.GPUs&set.Set() != 0 && !h.Terminating && !isVictim
		})
	})
}

// addReplacement gives a pod no hold, since it has its place. It is woken once that is free.
func (p *Plan) addReplacement(q *queue, pod *placement.Pending) {
	p.Queue = append(p.Queue, Waiter{Pending: pod, Replaces: true})
	c := q.Cycle(pod.Pod)
	fits := func(place placement.Place) bool {
		n := q.Node(place.Node)
		return pod.Attempt.Asked(n) && c.Verdict(n).Fits()
	}
	if pod.Inherited || !q.Standby && pod.Attempt.Refused() && slices.ContainsFunc(q.PlacesFor(pod.Pod), fits) {
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	}
}

// cleared returns the drain of the set that moves are freeing for a waiter, unless an earlier waiter holds a part.
func (q *queue) cleared(l *like, waiter placement.PodID) placement.Hold {
	if p := q.Moves.Plan; p.UnderWay() {
		for _, set := range p.Sets {
			if set.For == waiter && set.Set()&l.cycle.Kept(q.Node(set.Node)) == 0 && q.Node(set.Node).Name != "" {
				return placement.Hold{
					Kind: placement.Drain, Node: set.Node, GPUs: set.Set(), Equals: true, Since: p.Began,
				}
			}
		}
	}
	return placement.Hold{}
}

// holdCleared is that for the members of a gang that have no turn. It reports whether any has a set.
func (q *queue) holdCleared(g *gang) (holds bool) {
	for _, s := range g.seats {
		if s.waiter == nil || s.hold.Kind != "" {
			continue
		}
		if hold := q.cleared(q.likeOf(s.solo(), s.waiter), s.waiter.ID); hold.Kind != "" {
			s.hold, s.hold.Place, holds = hold, g.place, true
			q.hold(s.pod, s.hold)
		}
	}
	return holds
}

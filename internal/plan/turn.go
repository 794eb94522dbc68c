package plan

import (
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const noTurn = math.MaxInt64

// rate finds out anew whether a node could give a turn, and how good that would be. Affinities and spreads are left
// to the moment of choice, since a turn on another node can change them.
func (l *like) rate(i int, nodes []*snapshot.Node) {
	n := nodes[i]
	rank := int64(noTurn)
	switch verdict := l.cycle.Verdict(n); {
	case verdict.Fits() && !l.doubt.bars(n):
		if status := l.cycle.Filter(n, snapshot.Now); status.OK() || status.BetweenPods {
			rank = l.cycle.Rank(verdict)
		}
	case verdict.Unlinked && !l.unlinked:
		l.unlinked = l.cycle.Filter(n, snapshot.Now).OK()
	}
	if l.ranks == nil && rank != noTurn {
		l.ranks = slices.Repeat([]int64{noTurn}, len(nodes))
	}
	if l.ranks != nil {
		l.ranks[i] = rank
	}
}

// bestNode returns the index of the node on which a pod of the like would have its turn, or -1.
func (q *queue) bestNode(l *like) int {
	if l.bestKnown && l.followed == len(q.changed) {
		return l.best
	}
	l.best = -1
	l.bestKnown = true
	reservations := q.changed[l.followed:]
	l.followed = len(q.changed)
	if l.ranks == nil { // no reservation is taken back within a plan, so no node will come to fit
		return -1
	}
	for _, r := range reservations {
		i, _ := q.Index(r.Node)
		if r.Ready {
			l.cycle.Count(q.Nodes[i], r.Owner)
		}
		l.rate(i, q.Nodes)
	}
	if slices.Min(l.ranks) == noTurn {
		l.ranks = nil
		return -1
	}
	refilter := l.cycle.DependsOnOtherNodes()
	least := int64(noTurn)
	for i, rank := range l.ranks {
		if rank < least && (!refilter || l.cycle.Filter(q.Nodes[i], snapshot.Now).OK()) {
			l.best = i
			least = rank
		}
	}
	return l.best
}

// turn gives the waiter a ready reservation on the best set that is free, if there is one.
func (q *queue) turn(l *like, pod *snapshot.Pending) snapshot.Reservation {
	best := q.bestNode(l)
	// Once one of its like has lost many turns, they are trusted with one at a time.
	if best < 0 || (l.doubt != nil && l.doubt.many && l.turns > 0) {
		return snapshot.Reservation{}
	}
	turn := snapshot.Reservation{Reason: snapshot.ReasonQueue, Ready: true, BlocksSamePriority: true, Since: q.Now}
	// A turn stays on its node while that is as good in quality, so that its time can run out.
	if i, known := q.Index(pod.Reservation.Node); known && pod.Reservation.Ready && l.ranks[i] != noTurn {
		asGood := l.cycle.Verdict(q.Nodes[i]).Tier == l.cycle.Verdict(q.Nodes[best]).Tier
		if asGood && l.cycle.Filter(q.Nodes[i], snapshot.Now).OK() {
			best = i
			if q.turnRuns(pod.Reservation.Node) {
				turn.Since = pod.Reservation.Since
			}
		}
	}
	l.turns++
	turn.Node = q.Nodes[best].Name
	turn.GPUs = l.cycle.Verdict(q.Nodes[best]).Choice.GPUs
	return turn
}

// fitsWhereAsked reports whether a node that refused a pod would take it now, although it has no turn there.
func (q *queue) fitsWhereAsked(l *like, attempt *snapshot.Attempt, area snapshot.TopologyDomain) bool {
	// No hold is ever taken back within a plan, so a node that has stopped fitting is dropped for good.
	l.open = slices.DeleteFunc(l.open, func(i int) bool {
		return attempt.WasFeasible(q.Nodes[i]) && !l.cycle.Verdict(q.Nodes[i]).Fits()
	})
	return slices.ContainsFunc(l.open, func(i int) bool {
		return attempt.WasFeasible(q.Nodes[i]) && area.Contains(q.Nodes[i])
	})
}

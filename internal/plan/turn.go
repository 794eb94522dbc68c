package plan

import (
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

const noTurn = math.MaxInt64

// rate finds out anew whether a node could give a turn, and how good that would be.
func (l *like) rate(i int, nodes []*placement.Node) {
	n, rank := nodes[i], int64(noTurn)
	switch verdict := l.cycle.Verdict(n); {
	case verdict.Fits() && !l.doubt.bars(n) && l.cycle.HasRoom(n):
		rank = l.cycle.Rank(verdict)
	case verdict.Unlinked && !l.unlinked:
		l.unlinked = l.cycle.HasRoom(n)
	}
	if l.ranks == nil && rank != noTurn {
		l.ranks = slices.Repeat([]int64{noTurn}, len(nodes))
	}
	if l.ranks != nil {
		l.ranks[i] = rank
	}
}

// turn gives the waiter the best set that is free, if there is one.
func (q *queue) turn(l *like, pod *placement.Pending) placement.Hold {
	if l.ranks == nil && l.cycle.Pod.Rules == nil {
		return placement.Hold{}
	}
	for _, hold := range q.changed[l.followed:] {
		i, _ := q.Index(hold.Node)
		if l.rate(i, q.Nodes); hold.Kind == placement.Turn {
			l.cycle.Count(q.Nodes[i], hold.For)
		}
	}
	l.followed = len(q.changed)
	// Once one of its like has lost many turns, they are trusted with one at a time.
	if l.ranks == nil || l.doubt != nil && l.doubt.many && l.turns > 0 {
		return placement.Hold{}
	}
	if slices.Min(l.ranks) == noTurn {
		l.ranks = nil
		return placement.Hold{}
	}
	ranks := l.ranks
	if l.cycle.Pod.Rules != nil { // they depend on other nodes too
		ranks = slices.Clone(ranks)
		for i, n := range q.Nodes {
			if ranks[i] != noTurn && l.cycle.RuledOut(n) {
				ranks[i] = noTurn
			}
		}
	}
	best := slices.Index(ranks, slices.Min(ranks))
	if ranks[best] == noTurn {
		return placement.Hold{}
	}

	// A turn stays on its node while that is as good in quality, so that its time can run out.
	hold := placement.Hold{Kind: placement.Turn, Equals: true, Since: q.Now}
	if i, known := q.Index(pod.Hold.Node); known && pod.Hold.Kind == placement.Turn && ranks[i] != noTurn &&
		l.cycle.Verdict(q.Nodes[i]).Tier == l.cycle.Verdict(q.Nodes[best]).Tier {
		if best = i; !q.Standby {
			hold.Since = pod.Hold.Since
		}
	}
	l.turns++
	hold.Node, hold.GPUs = q.Nodes[best].Name, l.cycle.Verdict(q.Nodes[best]).Choice.GPUs
	return hold
}

// fitsWhereAsked reports whether a node that refused a pod would take it now, although it has no turn there.
func (q *queue) fitsWhereAsked(l *like, attempt *placement.Attempt, area placement.Area) bool {
	// No hold is ever taken back within a plan, so a node that has stopped fitting is dropped for good.
	l.open = slices.DeleteFunc(l.open, func(i int) bool {
		return attempt.Asked(q.Nodes[i]) && !l.cycle.Verdict(q.Nodes[i]).Fits()
	})
	return slices.ContainsFunc(l.open, func(i int) bool {
		return attempt.Asked(q.Nodes[i]) && area.Contains(q.Nodes[i])
	})
}

package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// alteration returns a node as it would be.
type alteration func(*snapshot.Node) *snapshot.Node

// CouldLinkAll reports whether the pods could all have linked sets at once, after the pods that end have ended.
func CouldLinkAll(s *snapshot.Snapshot, pods []*snapshot.Pod) bool {
	q := newQueue(s, nil)
	alter := func(n *snapshot.Node) *snapshot.Node {
		return q.NodeIn(placement.LinkView(&q.Snapshot, pods[0], n), n)
	}
	_, fits := q.fitsIf(alter, seatsFor(pods, false), q.areas(""), false)
	return fits
}

// fitsIf returns the first area that would hold all the members if its nodes were altered.
func (q *queue) fitsIf(
	alter alteration, seats []*seat, areas []snapshot.TopologyDomain, heedLost bool,
) (snapshot.TopologyDomain, bool) {
	for _, area := range areas {
		if q.newTrial(area).fill(seats, alter, heedLost) {
			return area, true
		}
	}
	return snapshot.TopologyDomain{}, false
}

// fill puts the members, the largest first, on the first nodes that take them. It reports whether all have a place.
// Nodes are altered only as it comes to them, since a gang mostly needs few.
func (t *trial) fill(seats []*seat, alter alteration, heedLost bool) bool {
	var kinds []*kind
	left := map[*kind][]*seat{}
	for _, s := range slices.SortedStableFunc(slices.Values(seats), func(a, b *seat) int {
		return b.pod.GPUs - a.pod.GPUs
	}) {
		k := t.kindOf(s)
		if left[k] = append(left[k], s); len(left[k]) == 1 {
			kinds = append(kinds, k)
		}
		if !heedLost {
			k.doubt = nil
		}
	}
	// Rules look beyond a node, and a spread lets a node take more once others have caught up.
	hasRules := slices.ContainsFunc(kinds, func(k *kind) bool { return k.cycle.DependsOnOtherNodes() })
	if hasRules && alter != nil {
		for i, n := range t.Nodes {
			t.Nodes[i] = alter(n)
		}
		clear(t.kinds) // they have counted pods that have now left
		return t.fill(seats, nil, heedLost)
	}
	for before := -1; before < len(t.holds) && (before < 0 || hasRules); {
		before = len(t.holds)
		for i := 0; i < len(t.Nodes) && len(t.holds) < len(seats); i++ {
			if alter != nil && t.area.Contains(t.Nodes[i]) {
				t.Nodes[i] = alter(t.Nodes[i])
			}
			for _, k := range kinds {
				for len(left[k]) > 0 && t.takes(k, t.Nodes[i]) && k.allows(t.Nodes[i]) {
					t.seat(left[k][0], t.Nodes[i], k.cycle.Verdict(t.Nodes[i]))
					left[k] = left[k][1:]
				}
			}
		}
	}
	return len(t.holds) == len(seats)
}

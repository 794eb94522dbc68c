package plan

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// trial places a gang's members, one after another, on a copy of the cluster.
type trial struct {
	snapshot.Snapshot
	q     *queue
	area  snapshot.TopologyDomain
	kinds map[kindKey]*kind
	holds map[*seat]snapshot.Reservation
	// split counts the members that have not got a linked set.
	split int
	// surveys counts the choices that have weighed all nodes for a group.
	surveys int
	// rail is the first member's set, and last is the latest's node.
	rail topology.Set
	last *snapshot.Node
}

// kind is the members that the cluster cannot tell apart.
type kind struct {
	cycle *placement.Cycle
	doubt *doubt
	// open lists the nodes that have room for one, the best first. It is made at the first need.
	open   []option
	listed bool
}

type kindKey struct {
	shape                   snapshot.ShapeID
	fallenBack, hasAffinity bool
	// workload tells which sets are kept for the member.
	workload snapshot.WorkloadID
	nominee  snapshot.PodID
}

func (q *queue) newTrial(area snapshot.TopologyDomain) *trial {
	t := &trial{
		Snapshot: q.Snapshot, q: q, area: area, kinds: map[kindKey]*kind{}, holds: map[*seat]snapshot.Reservation{},
	}
	t.Nodes, t.Pending = slices.Clone(q.Nodes), map[snapshot.PodID]*snapshot.Pending{}
	return t
}

func (t *trial) kindOf(s *seat) *kind {
	solo := s.solo()
	key := kindKey{t.q.antiAffinities.ShapeOf(solo), s.fallenBack, solo.RequiredAffinityTerms != nil, solo.Workload, solo.ID}
	if t.kinds[key] == nil {
		t.kinds[key] = &kind{cycle: placement.NewCycle(&t.Snapshot, solo), doubt: t.q.doubts[t.ShapeOf(solo)]}
	}
	return t.kinds[key]
}

// takes reports whether the node has room for a member. The rest of the filter is left to [kind.allows], since a
// fellow on another node can change it.
func (t *trial) takes(k *kind, n *snapshot.Node) bool {
	if !t.area.Contains(n) || !k.cycle.Verdict(n).Fits() || k.doubt.bars(n) {
		return false
	}
	status := k.cycle.Filter(n, snapshot.Now)
	return status.OK() || status.BetweenPods
}

// allows reports whether affinities and spreads let a member onto a node that has room.
func (k *kind) allows(n *snapshot.Node) bool {
	return !k.cycle.DependsOnOtherNodes() || k.cycle.Filter(n, snapshot.Now).OK()
}

// seat puts a member on a node.
func (t *trial) seat(s *seat, n *snapshot.Node, verdict *placement.Verdict) {
	i, _ := t.Index(n.Name)
	gpus := verdict.Choice.GPUs
	t.Nodes[i] = n.With(s.pod, gpus)
	for _, k := range t.kinds {
		k.cycle.Count(n, s.pod)
		t.relist(k, n, t.Nodes[i])
	}
	delete(t.Pending, s.pod.ID)
	place := snapshot.GangPlace{Priority: s.pod.Priority, Started: s.pod.GangStarted, Since: s.pod.WaitingSince}
	t.holds[s] = snapshot.Reservation{
		Reason: snapshot.ReasonQueue, Ready: true, Node: n.Name, GPUs: gpus, BlocksSamePriority: true, Place: place,
	}
	if t.last = t.Nodes[i]; verdict.Tier != placement.Linked {
		t.split++
	}
	t.rail = cmp.Or(t.rail, gpus)
}

// areas lists those of a kind, in the order of their first nodes.
func (q *queue) areas(within string) []snapshot.TopologyDomain {
	if within == "" {
		return []snapshot.TopologyDomain{{}}
	}
	if _, known := q.areasOf[within]; !known {
		seen := map[snapshot.TopologyDomain]bool{}
		for _, n := range q.Nodes {
			if area, in := q.DomainOf(n, within); in && !seen[area] {
				seen[area], q.areasOf[within] = true, append(q.areasOf[within], area)
			}
		}
	}
	return q.areasOf[within]
}

// bestTrial tries the last plan's area first, and then the fullest that may have room.
func (q *queue) bestTrial(g *gang, areas []snapshot.TopologyDomain) *trial {
	if len(areas) > 1 {
		areas = q.likeliestFirst(g, areas)
	}
	best := &trial{}
	for i, area := range areas {
		t := q.try(g, area)
		if i == 0 || cmp.Or(len(best.holds)-len(t.holds), t.split-best.split) < 0 {
			best = t
		}
		if len(best.holds) == len(g.seats) && (best.split == 0 || area == g.Domain) {
			break
		}
	}
	return best
}

// likeliestFirst keeps, of the areas with too few GPUs free, only the one with the most. That tells how many are ready.
func (q *queue) likeliestFirst(g *gang, areas []snapshot.TopologyDomain) []snapshot.TopologyDomain {
	free, needed := map[snapshot.TopologyDomain]int64{}, int64(0)
	for _, n := range q.Nodes {
		area, _ := q.DomainOf(n, g.Within)
		free[area] += int64(n.FreeCount())
	}
	for _, s := range g.seats {
		needed += int64(s.pod.GPUs)
	}
	areas = slices.SortedStableFunc(slices.Values(areas), func(a, b snapshot.TopologyDomain) int {
		return cmp.Compare(free[a], free[b])
	})
	tooSmall := len(areas) - len(slices.DeleteFunc(slices.Clone(areas), func(a snapshot.TopologyDomain) bool {
		return free[a] < needed
	}))
	if areas = areas[max(tooSmall-1, 0):]; slices.Contains(areas, g.Domain) {
		return append([]snapshot.TopologyDomain{g.Domain}, areas...)
	}
	return areas
}

// try gives as many members as it can the best sets that are free. One keeps the set that it had.
func (q *queue) try(g *gang, area snapshot.TopologyDomain) *trial {
	t := q.newTrial(area)
	if g.Placed != nil {
		t.rail = q.Node(g.Placed[0].Node).Holder(g.Placed[0].ID).GPUs
	}
	for _, s := range g.seats {
		t.Pending[s.pod.ID] = &snapshot.Pending{Pod: s.pod}
	}
	for _, s := range g.seats {
		t.keep(s)
	}
	for _, s := range g.seats {
		if _, seated := t.holds[s]; !seated {
			t.choose(s)
		}
	}
	// The best sets for some can leave none for members of another kind, where the first that fit would have.
	if len(t.holds) < len(g.seats) && len(t.holds) > 0 && (len(t.kinds) > 1 || g.seats[0].pod.HasPodRules()) {
		if plain := q.newTrial(area); plain.fill(g.seats, nil, true) {
			return plain
		}
	}
	return t
}

func (t *trial) keep(s *seat) {
	k, n := t.kindOf(s), t.Node(s.old.Node)
	if s.waiter != nil && s.waiter.Nomination.Node != "" && !s.old.Ready {
		n = t.Node(s.waiter.Nomination.Node)
	} else if !s.old.Ready {
		return
	}
	if n.Name == "" || !t.takes(k, n) || !k.allows(n) {
		return
	}
	t.seat(s, n, cmp.Or(on(k.cycle, n, s.old.GPUs), k.cycle.Verdict(n)))
}

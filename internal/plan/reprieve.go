package plan

import (
	"maps"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// mostReprieves limits how many victims of one gang are tried for being spared.
const mostReprieves = 32

// reprieve spares each victim without which all members still fit as well, the dearest first. Members choose their
// victims one after another, so a later one's can free enough for an earlier one too.
func (p *planner) reprieve(e *entry, a assignment) assignment {
	victims := victimsOf(a)
	if !a.complete || len(victims) < 2 {
		return a
	}
	slices.SortStableFunc(victims, func(x, y snapshot.Holder) int {
		return disruption.CostOf(&p.Snapshot, y).Compare(disruption.CostOf(&p.Snapshot, x))
	})
	spare := p.spareGPUs(a)
	tries := 0
	for _, spared := range victims {
		if spared.GPUs.Len() > spare || tries == mostReprieves {
			continue
		}
		tries++
		fewer := p.assignSparing(e, a, spared)
		if fewer.complete && fewer.linkedCount() >= a.linkedCount() {
			a = fewer
			spare = p.spareGPUs(a)
		}
	}
	return a
}

func victimsOf(a assignment) (victims []snapshot.Holder) {
	seen := map[snapshot.PodID]bool{}
	for _, s := range a.sets {
		for _, h := range s.victims() {
			if !seen[h.ID] {
				seen[h.ID] = true
				victims = append(victims, h)
			}
		}
	}
	return victims
}

// leavingByNode returns all that have to be gone, on each node where the assignment has a set.
func (a assignment) leavingByNode() map[int][]snapshot.Holder {
	byNode := map[int][]snapshot.Holder{}
	for _, s := range a.sets {
		byNode[s.node] = append(byNode[s.node], s.leaving...)
	}
	return byNode
}

func (a assignment) linkedCount() (count int) {
	for _, s := range a.sets {
		if s.linked {
			count++
		}
	}
	return count
}

// spareGPUs counts those that will be free on the assignment's nodes once all members run.
func (p *planner) spareGPUs(a assignment) (spare int) {
	for node, leaving := range a.leavingByNode() {
		spare += p.Nodes[node].Without(isAmong(leaving)).FreeCount()
	}
	for _, s := range a.sets {
		spare -= s.member.pod.GPUs
	}
	return spare
}

// assignSparing places the members on what is free once the pods have gone that an assignment removes, but for one.
func (p *planner) assignSparing(e *entry, a assignment, spared snapshot.Holder) assignment {
	byNode := a.leavingByNode()
	mark := p.Mark()
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		byNode[node] = slices.DeleteFunc(byNode[node], isAmong([]snapshot.Holder{spared}))
		p.Set(node, p.Nodes[node].Without(isAmong(byNode[node])))
	}
	s := search{entry: e, members: e.members, find: p.findFree(e, fallenBack, nil)}
	fewer := p.assignIn(a.domain, s)
	p.Undo(mark)

	for i := range fewer.sets {
		s := &fewer.sets[i]
		leaving := byNode[s.node]
		if len(leaving) == 0 {
			continue
		}
		s.leaving = leaving
		s.reason = snapshot.ReasonPreemption
		s.ready = false
		s.harm = a.harmOn(s.node)
	}
	return fewer
}

// harmOn returns the cost of the assignment's victims on one node.
func (a assignment) harmOn(node int) *disruption.Cost {
	isElsewhere := func(s set) bool { return s.node != node }
	a.sets = slices.DeleteFunc(slices.Clone(a.sets), isElsewhere)
	return new(a.harm())
}

package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// MostMoves is the most that one plan has.
	MostMoves = 64
	// mostSearches limits the looks at all nodes for one plan, which take a millisecond or more each.
	mostSearches = 256
	// searchCost is what a search of all nodes for victims counts as.
	searchCost = 16
	// mostAreas is how many are tried for a gang that has to stay within one.
	mostAreas = 4
	// keptOpen is how long no split pod is moved to the sets that an admin has had freed.
	keptOpen = time.Hour
)

// Moves returns those that the cluster calls for now, or nil. They are for the first waiter that they would start, or
// else for a split pod. The snapshot must have the holds of the queue.
func Moves(s *placement.Snapshot, queue []Waiter) *placement.MovePlan {
	if !mayBegin(s) {
		return nil
	}
	base, tried := newMover(s), map[string]bool{}
	for waiters := range together(queue) {
		first := waiters[0].Pending
		if s.Now.Sub(first.WaitingSince) < s.MoveAfter.Wait || !deserves(s, waiters) {
			continue
		}
		// A later waiter that is like an earlier one has fewer GPUs to choose from.
		key := fmt.Sprint(s.ShapeOf(first.Pod), len(waiters), waiters[0].LinkedOnly)
		if tried[key] || *base.searches <= 0 {
			continue
		}
		tried[key] = true
		if found := base.clearFor(waiters); found != nil {
			return found
		}
	}
	// A gang takes no set until it has all, and so may want one that is open.
	if slices.ContainsFunc(queue, func(w Waiter) bool { return w.Gang != nil && w.Gang.Possible() }) {
		return nil
	}
	if last := s.Moves.Plan; last != nil && last.Reason == placement.ForAdmin && s.Now.Sub(last.Ended) < keptOpen {
		return nil
	}
	return newMover(s).relink()
}

// MovesFor returns those that would start a pod once it has waited long enough, or nil. It need not be in the queue.
func MovesFor(s *placement.Snapshot, queue []Waiter, pod *placement.Pod) *placement.MovePlan {
	waiters := []Waiter{{Pending: &placement.Pending{Pod: pod, Inherited: true}}}
	for listed := range together(queue) {
		if slices.ContainsFunc(listed, func(w Waiter) bool { return w.Pending.ID == pod.ID }) {
			waiters = listed
		}
	}
	if s.MoveAfter.Off || s.PassThrough || s.Moves.Full(s.Now) || !deserves(s, waiters) {
		return nil
	}
	return newMover(s).clearFor(waiters)
}

// Defrag returns the moves that free as many linked sets of a size as they can. It moves only pods that are allowed.
func Defrag(s *placement.Snapshot, size int, allowed placement.Selector) *placement.MovePlan {
	m := newMover(s)
	m.plan.Reason, m.allowed = placement.ForAdmin, allowed
	pod := &placement.Pod{Request: placement.Request{GPUs: size, Policy: names.Require}}
	pod.Unmet = func(n *placement.Node) string { return n.Closed() }
	m.standIn(pod)
	m.keepFreeSets(pod)
	c := m.newClearing(pod, placement.Area{}, nil)
	for more := true; more; {
		more = c.takeCheapest("")
	}
	if len(m.plan.Moves) == 0 {
		return nil
	}
	return &m.plan
}

func mayBegin(s *placement.Snapshot) bool {
	hasMovable := func(n *placement.Node) bool {
		return slices.ContainsFunc(n.Holders, func(h placement.Holder) bool { return h.MayMove })
	}
	return !s.MoveAfter.Off && !s.PassThrough && s.Budgets != nil && !s.Moves.Plan.UnderWay() &&
		!s.Moves.Full(s.Now) && slices.ContainsFunc(s.Nodes, hasMovable)
}

// together yields each waiter by itself, but the members of a gang at once.
func together(queue []Waiter) iter.Seq[[]Waiter] {
	return func(yield func([]Waiter) bool) {
		for len(queue) > 0 {
			count := 1
			for gang := queue[0].Gang; gang != nil && count < len(queue) && queue[count].Gang == gang; {
				count++
			}
			if !yield(queue[:count]) {
				return
			}
			queue = queue[count:]
		}
	}
}

// deserves reports whether GPUs are all that the waiters are known to lack, and nothing else is bringing them.
func deserves(s *placement.Snapshot, waiters []Waiter) bool {
	first := waiters[0]
	switch gang := first.Gang; {
	case s.Resting(s.WaiterKey(first.Pending.Pod)):
		return false
	case gang == nil && s.GangOf(first.Pending.Pod) != nil, gang != nil && (!gang.Possible() || gang.Missing > 0):
		return false
	}
	return !slices.ContainsFunc(waiters, func(w Waiter) bool {
		// kube-scheduler asks the extender only about a pod whose claims are bound, or can be.
		hasVolumes := s.HasItsVolumes(w.Pending.Pod) || w.Pending.Attempt != nil || w.Pending.Inherited
		return w.Hopeless || w.Reservation.Ready || len(w.Lost) > 0 || !hasVolumes ||
			s.Clearing(w.Pending.Nomination) || w.Pending.LeftAlone.GPUs > 0
	})
}

// clearFor finds a set for each of the waiters. It returns nil if it cannot, or if no pod has to move for that.
func (m *mover) clearFor(waiters []Waiter) *placement.MovePlan {
	needed, first := 0, waiters[0].Pending.Pod
	for _, w := range waiters {
		needed += w.Pending.GPUs
	}
	if needed > m.free { // moves free no GPUs, but only gather them
		return nil
	}
	for _, area := range m.areasFor(first) {
		attempt := m.fork()
		attempt.plan.Reason, attempt.plan.Waiter = placement.ForWaiter, m.WaiterKey(first)
		if attempt.clearAll(waiters, area) && len(attempt.plan.Moves) > 0 {
			return &attempt.plan
		}
	}
	return nil
}

func (m *mover) clearAll(waiters []Waiter, area placement.Area) bool {
	m.standFor(waiters)
	var c *clearing
	for _, w := range waiters {
		pod := w.Pending.Pod
		if w.Gang != nil {
			pod = (&seat{pod: pod, waiter: w.Pending, fallenBack: w.Fallback != ""}).solo()
		}
		if c == nil || m.ShapeOf(c.pod) != m.ShapeOf(pod) {
			c = m.newClearing(pod, area, w.Pending.Attempt)
		}
		if !c.takeCheapest(w.Pending.ID) {
			return false
		}
	}
	return true
}

// areasFor returns those with the most GPUs free, or the one in which the pod's gang has started.
func (m *mover) areasFor(pod *placement.Pod) []placement.Area {
	gang := m.GangOf(pod)
	if gang == nil || gang.Within == "" {
		return []placement.Area{{}}
	}
	free := map[placement.Area]int{}
	var areas []placement.Area
	for _, n := range m.Nodes {
		area, in := m.AreaOf(n, gang.Within)
		if gang.Placed != nil && gang.Placed[0].Node == n.Name {
			return []placement.Area{area}
		}
		if _, seen := free[area]; in && !seen {
			areas = append(areas, area)
		}
		free[area] += n.Free.Len()
	}
	slices.SortStableFunc(areas, func(a, b placement.Area) int { return cmp.Compare(free[b], free[a]) })
	return areas[:min(len(areas), mostAreas)]
}

// relink moves one split pod, since nobody waits for that and its fellows should go on serving.
func (m *mover) relink() *placement.MovePlan {
	m.plan.Reason = placement.ForLinks
	for i, n := range m.Nodes {
		for _, h := range n.Holders {
			if !h.MayMove || h.GPUs.Len() < 2 || !m.mayGo(n, h) || qualityOn(n, h) != topology.Split {
				continue
			}
			own := (n.Free | h.GPUs) & n.Healthy
			if n.Allocator.Capacity(own, h.GPUs.Len()) == 0 && !m.hasPlace(h, topology.Linked) {
				continue
			}
			if *m.searches <= 0 {
				return nil
			}
			undo := m.save()
			m.Nodes[i] = n.Without(is(h.ID))
			if m.place(n, h, topology.Linked, nil) {
				return &m.plan
			}
			undo()
		}
	}
	return nil
}

// After returns the cluster as it is once the moves are over.
func After(s *placement.Snapshot, moves []placement.Move) *placement.Snapshot {
	changed := map[string]*placement.Node{}
	node := func(name string) *placement.Node { return cmp.Or(changed[name], s.Node(name)) }
	for _, move := range moves {
		pod := s.Node(move.From.Node).Holder(move.Pod).Pod
		changed[move.From.Node] = node(move.From.Node).Without(is(move.Pod))
		changed[move.To.Node] = node(move.To.Node).With(pod, move.To.Set())
	}
	return new(s.WithNodes(changed))
}

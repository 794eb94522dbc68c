package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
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
func Moves(s *snapshot.Snapshot, queue []Waiter) *snapshot.MovePlan {
	if !mayBegin(s) {
		return nil
	}
	base, tried := newMover(s), map[string]bool{}
	for waiters := range together(queue) {
		first := waiters[0].Pending
		if s.Now.Sub(first.WaitingSince) < s.MoveAfter.Wait || !eligibleForMoves(s, waiters) {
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
	if last := s.Moves.Plan; last != nil && last.Reason == snapshot.ForAdmin && s.Now.Sub(last.Ended) < keptOpen {
		return nil
	}
	return newMover(s).relink()
}

// MovesFor returns those that would start a pod once it has waited long enough, or nil. It need not be in the queue.
func MovesFor(s *snapshot.Snapshot, queue []Waiter, pod *snapshot.Pod) *snapshot.MovePlan {
	waiters := []Waiter{{Pending: &snapshot.Pending{Pod: pod, Inherited: true}}}
	for listed := range together(queue) {
		if slices.ContainsFunc(listed, func(w Waiter) bool { return w.Pending.ID == pod.ID }) {
			waiters = listed
		}
	}
	if s.MoveAfter.Off || s.PassThrough || s.Moves.Full(s.Now) || !eligibleForMoves(s, waiters) {
		return nil
	}
	return newMover(s).clearFor(waiters)
}

// Defrag returns the moves that free as many linked sets of a size as they can. It moves only pods that are allowed.
func Defrag(s *snapshot.Snapshot, size int, allowed snapshot.Selector) *snapshot.MovePlan {
	m := newMover(s)
	m.plan.Reason, m.allowed = snapshot.ForAdmin, allowed
	pod := &snapshot.Pod{Request: snapshot.Request{GPUs: size, Policy: names.Require}}
	pod.Unmet = func(n *snapshot.Node) string { return n.Closed() }
	m.standIn(pod)
	m.keepFreeSets(pod)
	c := m.newClearing(pod, snapshot.TopologyDomain{}, nil)
	for more := true; more; {
		more = c.takeCheapest("")
	}
	if len(m.plan.Moves) == 0 {
		return nil
	}
	return &m.plan
}

func mayBegin(s *snapshot.Snapshot) bool {
	hasMovable := func(n *snapshot.Node) bool {
		return slices.ContainsFunc(n.Holders, func(h snapshot.Holder) bool { return h.MayMove })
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

// eligibleForMoves reports whether GPUs are all that the waiters are known to lack, and nothing else is bringing them.
func eligibleForMoves(s *snapshot.Snapshot, waiters []Waiter) bool {
	first := waiters[0]
	switch gang := first.Gang; {
	case s.InCooldown(s.WaiterKey(first.Pending.Pod)):
		return false
	case gang == nil && s.GangOf(first.Pending.Pod) != nil, gang != nil && (!gang.Possible() || gang.Missing > 0):
		return false
	}
	return !slices.ContainsFunc(waiters, func(w Waiter) bool {
		// kube-scheduler asks the extender only about a pod whose claims are bound, or can be.
		hasVolumes := s.HasItsVolumes(w.Pending.Pod) || w.Pending.Attempt != nil || w.Pending.Inherited
		return w.Hopeless || w.Reservation.Ready || len(w.Expired) > 0 || !hasVolumes ||
			s.Clearing(w.Pending.Nomination) || w.Pending.UnmanagedClaims.GPUs > 0
	})
}

// clearFor finds a set for each of the waiters. It returns nil if it cannot, or if no pod has to move for that.
func (m *mover) clearFor(waiters []Waiter) *snapshot.MovePlan {
	needed, first := 0, waiters[0].Pending.Pod
	for _, w := range waiters {
		needed += w.Pending.GPUs
	}
	if needed > m.free { // moves free no GPUs, but only gather them
		return nil
	}
	for _, area := range m.areasFor(first) {
		attempt := m.fork()
		attempt.plan.Reason, attempt.plan.Waiter = snapshot.ForWaiter, m.WaiterKey(first)
		if attempt.clearAll(waiters, area) && len(attempt.plan.Moves) > 0 {
			return &attempt.plan
		}
	}
	return nil
}

func (m *mover) clearAll(waiters []Waiter, area snapshot.TopologyDomain) bool {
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
func (m *mover) areasFor(pod *snapshot.Pod) []snapshot.TopologyDomain {
	gang := m.GangOf(pod)
	if gang == nil || gang.Within == "" {
		return []snapshot.TopologyDomain{{}}
	}
	free := map[snapshot.TopologyDomain]int{}
	var areas []snapshot.TopologyDomain
	for _, n := range m.Nodes {
		area, in := m.DomainOf(n, gang.Within)
		if gang.Placed != nil && gang.Placed[0].Node == n.Name {
			return []snapshot.TopologyDomain{area}
		}
		if _, seen := free[area]; in && !seen {
			areas = append(areas, area)
		}
		free[area] += n.Free.Len()
	}
	slices.SortStableFunc(areas, func(a, b snapshot.TopologyDomain) int { return cmp.Compare(free[b], free[a]) })
	return areas[:min(len(areas), mostAreas)]
}

// relink moves one split pod, since nobody waits for that and its fellows should go on serving.
func (m *mover) relink() *snapshot.MovePlan {
	m.plan.Reason = snapshot.ForLinks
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
func After(s *snapshot.Snapshot, moves []snapshot.Move) *snapshot.Snapshot {
	changed := map[string]*snapshot.Node{}
	node := func(name string) *snapshot.Node { return cmp.Or(changed[name], s.Node(name)) }
	for _, move := range moves {
		pod := s.Node(move.From.Node).Holder(move.Pod).Pod
		changed[move.From.Node] = node(move.From.Node).Without(is(move.Pod))
		changed[move.To.Node] = node(move.To.Node).With(pod, move.To.Set())
	}
	return new(s.WithNodes(changed))
}

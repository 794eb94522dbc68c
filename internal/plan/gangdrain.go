package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// gangDrain picks a set to drain for each member that has no turn. They count as one hold.
type gangDrain struct {
	q      *queue
	area   snapshot.TopologyDomain
	equals bool
	picked map[*seat]target
	// onNode has the members and the GPUs that each node has got.
	onNode map[int][]*seat
	gpus   map[int]topology.Set
	// left has the targets that each like has not passed over, the nearest first.
	left map[*like][]target
}

// drainGang holds sets for all members, or for none. A gang that has started holds what it can.
func (q *queue) drainGang(g *gang, decision snapshot.Decision) {
	wanting, least := slices.Clone(g.seats), 0
	wanting = slices.DeleteFunc(wanting, func(s *seat) bool {
		return s.hold.Exists() || s.waiter == nil || q.Clearing(s.waiter.Nomination)
	})
	for _, s := range wanting {
		least += s.pod.GPUs
	}
	equals, partial := q.Now.Sub(g.place.Since) >= q.HoldAfter.Wait, !decision.Admitted.IsZero()
	switch {
	case len(wanting) == 0, q.HoldAfter.Off, !equals && g.place.Priority <= q.LowestPriority:
		return
	case !partial && g.status.Missing > 0: // sets for some of its members would stand idle in vain
		return
	case q.drains > 0 && q.mayIdle < least-1:
		return
	}
	// No hold is taken back within a plan, so a gang that is like one that found no sets finds none.
	key, resumes := fmt.Sprint(q.keyOf(wanting, g.Within), equals), wanting[0].old.IsFilling()
	if q.noDrain[key] && !partial && !resumes {
		return
	}
	areas := []snapshot.TopologyDomain{decision.Domain}
	if !partial && g.Within != "" {
		areas = q.nearestAreas(g, wanting)
	}
	for _, area := range areas {
		d := &gangDrain{
			q: q, area: area, equals: equals, picked: map[*seat]target{},
			onNode: map[int][]*seat{}, gpus: map[int]topology.Set{}, left: map[*like][]target{},
		}
		if d.pickAll(wanting); partial || len(d.picked) == len(wanting) {
			d.commit(g, wanting)
			return
		}
	}
	q.noDrain[key] = true
}

// nearestAreas returns that of the last plan's drains, and the one in which enough sets should be free soonest.
func (q *queue) nearestAreas(g *gang, wanting []*seat) (areas []snapshot.TopologyDomain) {
	if area, in := q.DomainOf(q.Node(wanting[0].old.Node), g.Within); in {
		areas = append(areas, area)
	}
	l, sets := q.likeOf(wanting[0].solo(), wanting[0].waiter), map[snapshot.TopologyDomain]int{}
	for _, t := range q.targetsOf(l) {
		if area, in := q.DomainOf(q.Nodes[t.node], g.Within); in && sets[area] < len(wanting) {
			if sets[area] += t.region.Len() / t.gpus.Len(); sets[area] >= len(wanting) {
				areas = append(areas, area)
			}
		}
	}
	return areas
}

func (d *gangDrain) pickAll(wanting []*seat) {
	q := d.q
	for _, s := range wanting {
		l := q.likeOf(s.solo(), s.waiter)
		if i, known := q.Index(s.old.Node); known && s.old.IsFilling() && q.Nodes[i].Allocator != nil {
			t, ok := q.aim(i, s.old.GPUs, s.pod.GPUs)
			if ok && d.suits(l, s, t, snapshot.AfterTermination.AfterOutage()) {
				d.pick(s, t)
			}
		}
	}
	for _, s := range wanting {
		best, found := d.nearest(q.likeOf(s.solo(), s.waiter), s)
		if kept, has := d.picked[s]; found && has && q.clearlyNearer(best, kept, s.old.Since) {
			d.gpus[kept.node] &^= kept.gpus
			d.onNode[kept.node] = slices.DeleteFunc(d.onNode[kept.node], func(other *seat) bool { return other == s })
			d.pick(s, best)
		} else if found && !has {
			d.pick(s, best)
		}
	}
}

// nearest aims again at what fellows have left of each target's island.
func (d *gangDrain) nearest(l *like, s *seat) (target, bool) {
	left, begun := d.left[l]
	if !begun {
		left = slices.Clone(d.q.targetsOf(l))
	}
	defer func() { d.left[l] = left }()
	for len(left) > 0 {
		t, n := left[0], d.q.Nodes[left[0].node]
		taken := d.gpus[t.node] | l.cycle.ReservedForOthers(n)
		if t.gpus&taken == 0 && d.suits(l, s, t, snapshot.AfterTermination) {
			return t, true
		}
		if left = left[1:]; t.gpus&taken == 0 {
			continue
		}
		if rest, ok := d.q.aim(t.node, t.region&^taken, s.pod.GPUs); ok {
			at, _ := slices.BinarySearchFunc(left, rest, target.compare)
			left = slices.Insert(left, at, rest)
		}
	}
	return target{}, false
}

func (d *gangDrain) suits(l *like, s *seat, t target, view snapshot.View) bool {
	n := d.q.Nodes[t.node]
	taken := d.gpus[t.node] | l.cycle.ReservedForOthers(n) | d.q.beingCleared(n)
	if !d.area.Contains(n) || t.gpus&taken != 0 || !d.equals && t.gpus&held(n) != 0 {
		return false
	}
	for _, fellow := range d.onNode[t.node] {
		if d.q.Repel(s.pod, fellow.pod) {
			return false
		}
		gpus := d.picked[fellow].gpus
		n = n.Without(func(h snapshot.Holder) bool { return h.GPUs&gpus != 0 }).With(fellow.pod, gpus)
	}
	return suits(l, n, t.gpus, view)
}

func (d *gangDrain) pick(s *seat, t target) {
	d.picked[s], d.onNode[t.node] = t, append(d.onNode[t.node], s)
	d.gpus[t.node] |= t.gpus
}

// commit holds nothing if all the sets are free already, since something else then keeps the gang from starting.
func (d *gangDrain) commit(g *gang, wanting []*seat) {
	q, idles, busy := d.q, -1, false
	for _, t := range d.picked {
		idles, busy = idles+q.idles(t)+1, busy || !q.Nodes[t.node].Free.Contains(t.gpus)
	}
	if !busy || q.drains > 0 && idles > q.mayIdle {
		return
	}
	if q.drains++; q.drains > 1 {
		q.mayIdle -= idles
	}
	for _, s := range wanting {
		t, has := d.picked[s]
		if !has {
			continue
		}
		s.hold = snapshot.Reservation{
			Reason: snapshot.ReasonQueue, Node: q.Nodes[t.node].Name, GPUs: t.gpus,
			BlocksSamePriority: d.equals, Since: q.Now, Place: g.place,
		}
		if s.old.IsFilling() && s.old.Node == s.hold.Node && s.old.GPUs == t.gpus {
			s.hold.Since = s.old.Since
		}
		q.reserve(s.pod, s.hold)
	}
}

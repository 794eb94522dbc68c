package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// fitsByPreemption reports whether the gang would fit whole without the pods of lower priority. It is then admitted,
// and its members preempt one by one. That is true of one gang at a time, since two would count on the same victims.
func (q *queue) fitsByPreemption(g *gang, areas []snapshot.TopologyDomain) (snapshot.TopologyDomain, bool) {
	cannot := func(s *seat) bool { return !s.pod.Preempts || awaitsPredecessor(q.likeOf(s.solo(), s.waiter).cycle) }
	if q.gangPreempts || g.place.Priority <= q.LowestPriority || slices.ContainsFunc(g.seats, cannot) {
		return snapshot.TopologyDomain{}, false
	}
	key := fmt.Sprint(q.keyOf(g.seats, g.Within), g.place.Priority)
	if q.noRoom[key] || q.Budgets == nil {
		return snapshot.TopologyDomain{}, false
	}
	c := q.likeOf(g.seats[0].solo(), g.seats[0].waiter).cycle
	if _, needsNone := q.fitsIf(asUnderStock, g.seats, areas, true); needsNone {
		q.noRoom[key] = g.Placed == nil
		return snapshot.TopologyDomain{}, false
	}
	area, fits := q.fitsIf(func(n *snapshot.Node) *snapshot.Node {
		n = withoutNomineesOf(g, n)
		// Where a member fits by count, kube-scheduler preempts nobody, and only the extender could clear a linked set.
		needsLinks := c.Policy(n) == names.Require && !q.EvictFor.Covers(names.Require)
		if !n.HasPodBelow(c.Pod.Priority) || (needsLinks && c.Filter(n, snapshot.Now).OK()) {
			return n
		}
		return n.Without(func(h snapshot.Holder) bool { return mayEvict(&q.Snapshot, c.Pod, h.Pod) && !spent(c, h) })
	}, g.seats, areas, true)
	q.gangPreempts, q.noRoom[key] = fits, !fits && g.Placed == nil
	return area, fits
}

// withoutNomineesOf returns the node without the nominations of a gang's members, since a trial seats those anew.
func withoutNomineesOf(g *gang, n *snapshot.Node) *snapshot.Node {
	isMember := func(p *snapshot.Pending) bool { return p.Gang != nil && p.Gang.ID == g.ID }
	if !slices.ContainsFunc(n.Nominees, isMember) {
		return n
	}
	changed := *n
	changed.Nominees = slices.DeleteFunc(slices.Clone(n.Nominees), isMember)
	return &changed
}

// asUnderStock returns the node with only those reservations whose GPUs stock Kubernetes would have given away too.
func asUnderStock(n *snapshot.Node) *snapshot.Node {
	if len(n.Reservations) == 0 {
		return n
	}
	isOurs := func(r snapshot.Reservation) bool { return !r.TakenUnderStock() }
	return n.WithReservations(slices.DeleteFunc(slices.Clone(n.Reservations), isOurs))
}

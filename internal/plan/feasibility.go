package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// feasibility is what the cluster could do for a gang once other pods have left.
type feasibility struct {
	// holds is true if it has room for all members, and starts if their policy accepts that room.
	holds, starts bool
	// noSet is why the gang need not wait for links. It is empty if all members could be linked.
	noSet snapshot.FallbackReason
}

// feasibilityOf answers once for all gangs that the cluster cannot tell apart.
func (q *queue) feasibilityOf(g *gang) feasibility {
	var members []*snapshot.Pod
	for _, member := range g.Placed {
		members = append(members, member.Pod)
	}
	for _, s := range g.seats {
		members = append(members, s.pod)
	}
	key := fmt.Sprint(q.keyOf(seatsFor(members, false), g.Within), g.mustStartWhole())
	if g.Placed != nil {
		key += string(g.ID) // it does not stand in its own way
	}
	if _, known := q.feasible[key]; !known {
		q.feasible[key] = q.findFeasibility(g, members)
	}
	return q.feasible[key]
}

func (q *queue) findFeasibility(g *gang, members []*snapshot.Pod) feasibility {
	domains := q.domainsFor(members)
	fits := func(members []*snapshot.Pod, fallenBack bool, viewOf func(*snapshot.Node) snapshot.View) bool {
		alter := func(n *snapshot.Node) *snapshot.Node {
			own := slices.DeleteFunc(slices.Concat(n.Holders, n.Others), func(h snapshot.Holder) bool {
				return h.Gang == nil || h.Gang.ID != g.ID
			})
			return q.NodeIn(viewOf(n).Without(own...), n)
		}
		return slices.ContainsFunc(domains, func(domain *queue) bool {
			_, fits := domain.fitsIf(alter, seatsFor(members, fallenBack), q.areas(g.Within), false)
			return fits
		})
	}
	// A gang that has to start whole may wait for services to go. Any other is better off pod by pod.
	room := func(*snapshot.Node) snapshot.View {
		if g.mustStartWhole() {
			return snapshot.Empty.AfterOutage()
		}
		return snapshot.AfterCompletion.AfterOutage()
	}
	if !fits(members, true, room) {
		return feasibility{holds: fits(preferring(members), false, room), noSet: snapshot.FallbackGangSize}
	}
	found := feasibility{holds: true, starts: true}
	switch {
	case fits(members, false, func(n *snapshot.Node) snapshot.View { return placement.LinkView(&q.Snapshot, members[0], n) }):
	case fits(members, false, func(*snapshot.Node) snapshot.View { return snapshot.Empty }):
		found.noSet = snapshot.FallbackSetsInService
	default:
		found.noSet = snapshot.FallbackGangSize
	}
	return found
}

// domainsFor returns the parts of the cluster of which one has to hold all members. That is the whole, unless their
// affinity ties them to each other: then it is each zone, or whatever their first term names.
func (q *queue) domainsFor(members []*snapshot.Pod) (domains []*queue) {
	if slices.ContainsFunc(members, func(member *snapshot.Pod) bool { return !q.Needs(member, members[0]) }) {
		return []*queue{q}
	}
	key := members[0].RequiredAffinityTerms[0].TopologyKey
	byValue := map[string][]*snapshot.Node{}
	for _, n := range q.Nodes {
		if value, labelled := n.Labels[key]; labelled {
			byValue[value] = append(byValue[value], n)
		}
	}
	for _, nodes := range byValue {
		domain := *q
		domain.Snapshot = q.Only(nodes)
		domains = append(domains, &domain)
	}
	return domains
}

// preferring returns copies of the pods with the policy prefer.
func preferring(pods []*snapshot.Pod) []*snapshot.Pod {
	changed := make([]*snapshot.Pod, len(pods))
	for i, pod := range pods {
		changed[i] = new(*pod)
		changed[i].Policy = names.Prefer
	}
	return changed
}

// seatsFor makes seats for a view of the cluster that may lack the pods which the members need beside them.
func seatsFor(pods []*snapshot.Pod, fallenBack bool) []*seat {
	seats := make([]*seat, len(pods))
	for i, pod := range pods {
		seats[i] = &seat{pod: pod, fallenBack: fallenBack, ignoresAffinity: true}
	}
	return seats
}

// keyOf is equal for gangs that the cluster cannot tell apart.
func (q *queue) keyOf(seats []*seat, within string) string {
	type kind struct {
		shape      snapshot.ShapeID
		fallenBack bool
	}
	counts := map[kind]int{}
	for _, s := range seats {
		counts[kind{q.antiAffinities.ShapeOf(s.pod), s.fallenBack}]++
	}
	return fmt.Sprint(counts, within)
}

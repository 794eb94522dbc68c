package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// feasibility is what the cluster could do for a gang once other pods have left.
type feasibility struct {
	// holds is true if it has room for all members, and starts if their policy accepts that room.
	holds, starts bool
	// noSet is why the gang need not wait for links. It is empty if all members could be linked.
	noSet placement.FallbackReason
}

// feasibilityOf answers once for all gangs that the cluster cannot tell apart.
func (q *queue) feasibilityOf(g *gang) feasibility {
	var members []*placement.Pod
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

func (q *queue) findFeasibility(g *gang, members []*placement.Pod) feasibility {
	domains := q.domainsFor(members)
	fits := func(members []*placement.Pod, fallenBack bool, viewOf func(*placement.Node) placement.View) bool {
		alter := func(n *placement.Node) *placement.Node {
			own := slices.DeleteFunc(slices.Concat(n.Holders, n.Others), func(h placement.Holder) bool {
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
	room := func(*placement.Node) placement.View {
		if g.mustStartWhole() {
			return placement.Empty.AfterOutage()
		}
		return placement.AfterCompletion.AfterOutage()
	}
	if !fits(members, true, room) {
		return feasibility{holds: fits(preferring(members), false, room), noSet: placement.FallbackGangSize}
	}
	found := feasibility{holds: true, starts: true}
	switch {
	case fits(members, false, func(n *placement.Node) placement.View { return q.LinkView(members[0], n) }):
	case fits(members, false, func(*placement.Node) placement.View { return placement.Empty }):
		found.noSet = placement.FallbackSetsInService
	default:
		found.noSet = placement.FallbackGangSize
	}
	return found
}

// domainsFor returns the parts of the cluster of which one has to hold all members. That is the whole, unless their
// affinity ties them to each other: then it is each zone, or whatever their first term names.
func (q *queue) domainsFor(members []*placement.Pod) (domains []*queue) {
	if slices.ContainsFunc(members, func(member *placement.Pod) bool { return !q.Needs(member, members[0]) }) {
		return []*queue{q}
	}
	key := members[0].Affinity[0].TopologyKey
	byValue := map[string][]*placement.Node{}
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
func preferring(pods []*placement.Pod) []*placement.Pod {
	changed := make([]*placement.Pod, len(pods))
	for i, pod := range pods {
		changed[i] = new(*pod)
		changed[i].Policy = names.Prefer
	}
	return changed
}

// seatsFor makes seats for a view of the cluster that may lack the pods which the members need beside them.
func seatsFor(pods []*placement.Pod, fallenBack bool) []*seat {
	seats := make([]*seat, len(pods))
	for i, pod := range pods {
		seats[i] = &seat{pod: pod, fallenBack: fallenBack, ignoresAffinity: true}
	}
	return seats
}

// keyOf is equal for gangs that the cluster cannot tell apart.
func (q *queue) keyOf(seats []*seat, within string) string {
	type kind struct {
		shape      placement.ShapeID
		fallenBack bool
	}
	counts := map[kind]int{}
	for _, s := range seats {
		counts[kind{q.antiAffinities.ShapeOf(s.pod), s.fallenBack}]++
	}
	return fmt.Sprint(counts, within)
}

package filter

import "github.com/gpu-islands/gpu-islands/internal/snapshot"

// census holds the pods of the whole cluster that one pod's affinities, spread constraints and claims are about.
type census struct {
	// needed meet its affinity. repelling are those that its anti-affinity picks, or whose anti-affinity picks it.
	needed, repelling podsByDomain
	spread            []*spreadCount
	// claimUsers have one of its ReadWriteOncePod claims.
	claimUsers []*snapshot.Pod
}

// census takes a look at every pod, so it is put off until it is needed.
func (f *Filter) census() *census {
	if f.counted != nil {
		return f.counted
	}
	f.counted = &census{needed: podsByDomain{}, repelling: podsByDomain{}, claimUsers: f.Snapshot.PVCUsers(f.Pod)}
	for _, constraint := range f.Pod.SpreadConstraints {
		count := &spreadCount{SpreadConstraint: constraint, pods: map[string]int{}, fewest: -1}
		for _, n := range f.Snapshot.Nodes {
			if constraint.Nodes(n) {
				count.pods[n.Labels[constraint.TopologyKey]] = 0
			}
		}
		f.counted.spread = append(f.counted.spread, count)
	}
	for _, n := range f.Snapshot.Nodes {
		if f.Pod.HasPodRules() || n.HasAntiAffinity || len(n.Reservations) > 0 {
			for pod := range f.neighbours(n, snapshot.Now) {
				f.Count(n, pod)
			}
		}
	}
	return f.counted
}

// Count tells the cycle of a pod that has come to a node since the census was taken.
func (f *Filter) Count(n *snapshot.Node, pod *snapshot.Pod) {
	s := f.Snapshot
	if f.counted == nil {
		return
	}
	for _, count := range f.counted.spread {
		count.add(n, pod)
	}
	for _, term := range pod.RequiredAntiAffinityTerms {
		if s.Matches(term, f.Pod) {
			f.counted.repelling.add(term.TopologyKey, n, pod)
		}
	}
	for _, term := range f.Pod.RequiredAntiAffinityTerms {
		if s.Matches(term, pod) {
			f.counted.repelling.add(term.TopologyKey, n, pod)
		}
	}
	if s.Needs(f.Pod, pod) {
		for _, term := range f.Pod.RequiredAffinityTerms {
			f.counted.needed.add(term.TopologyKey, n, pod)
		}
	}
}

// DependsOnOtherNodes reports whether the pods on one node can decide if the pod passes the filter on another.
func (f *Filter) DependsOnOtherNodes() bool {
	census := f.census()
	return len(census.repelling) > 0 || len(census.claimUsers) > 0 || f.Pod.HasPodRules()
}

package placement

import "slices"

// census holds the pods of the whole cluster that one pod's affinities, spread constraints and claims are about.
type census struct {
	// needed meet its affinity. repelling are those that its anti-affinity picks, or whose anti-affinity picks it.
	needed, repelling podsByDomain
	spread            []*spreadCount
	// claimUsers have one of its ReadWriteOncePod claims.
	claimUsers []*Pod
}

// census takes a look at every pod, so it is put off until it is needed.
func (c *Cycle) census() *census {
	if c.counted != nil {
		return c.counted
	}
	c.counted = &census{needed: podsByDomain{}, repelling: podsByDomain{}, claimUsers: c.Snapshot.claimUsers(c.Pod)}
	for _, constraint := range c.Pod.Spread {
		count := &spreadCount{SpreadConstraint: constraint, pods: map[string]int{}, fewest: -1}
		for _, n := range c.Snapshot.Nodes {
			if constraint.Nodes(n) {
				count.pods[n.Labels[constraint.TopologyKey]] = 0
			}
		}
		c.counted.spread = append(c.counted.spread, count)
	}
	for _, n := range c.Snapshot.Nodes {
		if c.Pod.HasPodRules() || n.hasAntiAffinity || len(n.Reservations) > 0 {
			for pod := range c.neighbours(n, Now) {
				c.Count(n, pod)
			}
		}
	}
	return c.counted
}

// Count tells the cycle of a pod that has come to a node since the census was taken.
func (c *Cycle) Count(n *Node, pod *Pod) {
	s := c.Snapshot
	if c.counted == nil {
		return
	}
	for _, count := range c.counted.spread {
		count.add(n, pod)
	}
	for _, term := range pod.AntiAffinity {
		if s.matches(term, c.Pod) {
			c.counted.repelling.add(term.TopologyKey, n, pod)
		}
	}
	for _, term := range c.Pod.AntiAffinity {
		if s.matches(term, pod) {
			c.counted.repelling.add(term.TopologyKey, n, pod)
		}
	}
	if s.Needs(c.Pod, pod) {
		for _, term := range c.Pod.Affinity {
			c.counted.needed.add(term.TopologyKey, n, pod)
		}
	}
}

// DependsOnOtherNodes reports whether the pods on one node can decide if the pod passes the filter on another.
func (c *Cycle) DependsOnOtherNodes() bool {
	census := c.census()
	return len(census.repelling) > 0 || len(census.claimUsers) > 0 || c.Pod.HasPodRules()
}

// HasPodRules reports whether the pod has a required pod affinity or anti-affinity, or a hard spread constraint.
func (p *Pod) HasPodRules() bool { return len(p.Affinity)+len(p.AntiAffinity)+len(p.Spread) > 0 }

// MayConflict reports whether the other pod could keep the pod off a node for a reason that is no resource.
func (s *Snapshot) MayConflict(pod, other *Pod) bool {
	spreads := slices.ContainsFunc(pod.Spread, func(c SpreadConstraint) bool { return c.Pods.Selects(other) })
	sharesVolume := slices.ContainsFunc(pod.Claims, func(c ClaimID) bool { return slices.Contains(other.Claims, c) })
	return spreads || sharesVolume || s.Repel(pod, other) || pod.portsClash(other)
}

// AntiAffinities tells pods apart by the required anti-affinities of other pods, which their shapes do not show.
type AntiAffinities struct {
	snapshot *Snapshot
	terms    []AffinityTerm
}

// AntiAffinities collects the distinct terms of all pods, bound or pending.
func (s *Snapshot) AntiAffinities() AntiAffinities {
	all := AntiAffinities{snapshot: s}
	seen := map[string]bool{}
	add := func(pod *Pod) {
		for _, term := range pod.AntiAffinity {
			if !seen[term.ID] {
				seen[term.ID] = true
				all.terms = append(all.terms, term)
			}
		}
	}
	for _, n := range s.Nodes {
		if n.hasAntiAffinity {
			for _, h := range slices.Concat(n.Holders, n.Others) {
				add(h.Pod)
			}
		}
	}
	for _, pod := range s.Pending {
		add(pod.Pod)
	}
	return all
}

// ShapeOf adds to [Snapshot.ShapeOf] which of the terms pick the pod.
func (a AntiAffinities) ShapeOf(pod *Pod) ShapeID {
	shape := a.snapshot.ShapeOf(pod)
	for _, term := range a.terms {
		if a.snapshot.matches(term, pod) {
			shape += ShapeID(term.ID)
		}
	}
	return shape
}

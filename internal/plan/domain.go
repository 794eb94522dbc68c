package plan

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// domain is the nodes within which a whole gang has to stay. A nil one is the whole cluster.
type domain struct {
	// topology is the zero value if the domain comes from an affinity, which kube-scheduler enforces itself.
	topology snapshot.TopologyDomain
	indexes  []int
	nodeSet  snapshot.IndexSet
}

// domainKind divides the cluster, by the level that group-within names or by a node label.
type domainKind struct{ within, topologyKey string }

// nodes returns nil for the whole cluster.
func (d *domain) nodes() *snapshot.IndexSet {
	if d == nil {
		return nil
	}
	return &d.nodeSet
}

// hasPrevious reports whether the last plan had the members in this domain.
func (d *domain) hasPrevious(c *cluster, members []*member) bool {
	i, known := c.Index(members[0].previous.Node)
	return known && allows(d.nodes(), i)
}

// domainKindOf returns the zero value if the entry may spread over the whole cluster. A required affinity of all
// members to one of them ties a gang to a domain as group-within does.
func (c *cluster) domainKindOf(e *entry) domainKind {
	if e.gang == nil {
		return domainKind{}
	}
	if e.gang.Within != "" {
		return domainKind{within: e.gang.Within}
	}
	hasAffinity := func(m *member) bool { return m.pod.RequiredAffinityTerms != nil }
	follower := slices.IndexFunc(e.members, hasAffinity)
	if follower < 0 || e.startsOneByOne() {
		return domainKind{}
	}
	leader := max(slices.IndexFunc(e.members, func(m *member) bool { return !hasAffinity(m) }), 0)
	for i, m := range e.members {
		if (i != leader || hasAffinity(m)) && !c.Needs(m.pod, e.members[leader].pod) {
			return domainKind{}
		}
	}
	return domainKind{topologyKey: e.members[follower].pod.RequiredAffinityTerms[0].TopologyKey}
}

// domainsOf lists those of a kind, in the order of their first nodes.
func (c *cluster) domainsOf(kind domainKind) []*domain {
	if known, is := c.domains[kind]; is {
		return known
	}
	type identity struct {
		topology snapshot.TopologyDomain
		label    string
	}
	var all []*domain
	byIdentity := map[identity]*domain{}
	for i, n := range c.Nodes {
		var id identity
		var in bool
		if kind.within != "" {
			id.topology, in = c.DomainOf(n, kind.within)
		} else {
			id.label, in = n.Labels[kind.topologyKey]
		}
		if !in {
			continue
		}
		if byIdentity[id] == nil {
			byIdentity[id] = &domain{topology: id.topology}
			all = append(all, byIdentity[id])
		}
		d := byIdentity[id]
		d.indexes = append(d.indexes, i)
		d.nodeSet.Add(i)
	}
	c.domains[kind] = all
	return all
}

// domainsFor returns those in which to try a search: the last plan's first, and then the fullest that may have room.
// Of those with too few GPUs it keeps only the one with the most, which tells how many sets are ready.
func (c *cluster) domainsFor(s search) []*domain {
	kind := c.domainKindOf(s.entry)
	if kind == (domainKind{}) {
		return []*domain{nil}
	}
	all := slices.Clone(c.domainsOf(kind))
	if s.entry.startsOneByOne() {
		home, _ := c.DomainOf(c.Node(s.entry.gang.Placed[0].Node), kind.within)
		return slices.DeleteFunc(all, func(d *domain) bool { return !home.Contains(c.Nodes[d.indexes[0]]) })
	}
	gpus := make(map[*domain]int, len(all))
	for _, d := range all {
		for _, i := range d.indexes {
			if s.needsFree {
				gpus[d] += c.Nodes[i].FreeCount()
			} else {
				gpus[d] += c.ExpectedGPUs(c.Nodes[i])
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *domain) int { return cmp.Compare(gpus[a], gpus[b]) })
	tooSmall, _ := slices.BinarySearchFunc(all, gpusOf(s.members), func(d *domain, n int) int { return gpus[d] - n })
	all = all[max(tooSmall-1, 0):]
	if i := slices.IndexFunc(all, func(d *domain) bool { return d.hasPrevious(c, s.members) }); i > 0 {
		previous := all[i]
		all = slices.Insert(slices.Delete(all, i, i+1), 0, previous)
	}
	return all
}

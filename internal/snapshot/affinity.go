package snapshot

import (
	"slices"
	"strings"
)

// HasPodRules reports whether the pod has a required pod affinity or anti-affinity, or a hard spread constraint.
func (p *Pod) HasPodRules() bool {
	return len(p.RequiredAffinityTerms)+len(p.RequiredAntiAffinityTerms)+len(p.SpreadConstraints) > 0
}

// MayConflict reports whether the other pod could keep the pod off a node for a reason that is no resource.
func (s *Snapshot) MayConflict(pod, other *Pod) bool {
	counts := func(c SpreadConstraint) bool { return c.Pods.Selects(other) }
	spreads := slices.ContainsFunc(pod.SpreadConstraints, counts)
	sharesVolume := slices.ContainsFunc(pod.PVCs, func(c PVCKey) bool { return slices.Contains(other.PVCs, c) })
	return spreads || sharesVolume || s.Repel(pod, other) || pod.PortsClash(other)
}

// AntiAffinities tells pods apart by the required anti-affinities of other pods, which their shapes do not show.
type AntiAffinities struct {
	snapshot *Snapshot
	terms    map[Label][]AffinityTerm
}

// AntiAffinities collects the distinct terms of all pods, bound or pending.
func (s *Snapshot) AntiAffinities() AntiAffinities {
	all := AntiAffinities{snapshot: s, terms: map[Label][]AffinityTerm{}}
	seen := map[string]bool{}
	add := func(pod *Pod) {
		for _, term := range pod.RequiredAntiAffinityTerms {
			if !seen[term.ID] {
				seen[term.ID] = true
				all.terms[term.Label] = append(all.terms[term.Label], term)
			}
		}
	}
	for _, n := range s.Nodes {
		if n.HasAntiAffinity {
			for _, h := range slices.Concat(n.Holders, n.Others) {
				add(h.Pod)
			}
		}
	}
	for pod := range s.Pending.All() {
		add(pod.Pod)
	}
	return all
}

// ShapeOf adds to [Snapshot.ShapeOf] which of the terms pick the pod.
func (a AntiAffinities) ShapeOf(pod *Pod) ShapeID {
	var picking []string
	for label := range labelsOf(pod) {
		for _, term := range a.terms[label] {
			if a.snapshot.Matches(term, pod) {
				picking = append(picking, term.ID)
			}
		}
	}
	slices.Sort(picking)
	return a.snapshot.ShapeOf(pod) + ShapeID(strings.Join(picking, ""))
}

// AffinityTerm is a term of a required pod affinity or anti-affinity.
type AffinityTerm struct {
	// ID is equal for terms that pick the same pods in the same domains.
	ID          string
	TopologyKey string
	// Pods picks by a pod's labels, in the Namespaces and in those whose labels pass the NamespaceSelector, if set.
	Pods              Selector
	Namespaces        []string
	NamespaceSelector func(labels map[string]string) bool
	// Label is one that all the picked pods have.
	Label Label
}

// Matches reports whether the term picks the pod.
func (s *Snapshot) Matches(term AffinityTerm, pod *Pod) bool {
	selected := term.NamespaceSelector != nil && term.NamespaceSelector(s.Namespaces[pod.Namespace])
	return (selected || slices.Contains(term.Namespaces, pod.Namespace)) && term.Pods.Selects(pod)
}

func (s *Snapshot) matchesAny(terms []AffinityTerm, pod *Pod) bool {
	return slices.ContainsFunc(terms, func(term AffinityTerm) bool { return s.Matches(term, pod) })
}

// Needs reports whether the other pod meets the pod's required affinity. kube-scheduler demands that one pod meet all
// terms.
func (s *Snapshot) Needs(pod, other *Pod) bool {
	misses := func(term AffinityTerm) bool { return !s.Matches(term, other) }
	return len(pod.RequiredAffinityTerms) > 0 && !slices.ContainsFunc(pod.RequiredAffinityTerms, misses)
}

// Repel reports whether the required anti-affinity of either pod picks the other.
func (s *Snapshot) Repel(pod, other *Pod) bool {
	return s.matchesAny(pod.RequiredAntiAffinityTerms, other) || s.matchesAny(other.RequiredAntiAffinityTerms, pod)
}

// SelectsNamespaces reports whether one of the pod's terms goes by the labels of namespaces.
func (p *Pod) SelectsNamespaces() bool {
	selects := func(term AffinityTerm) bool { return term.NamespaceSelector != nil }
	return slices.ContainsFunc(p.RequiredAffinityTerms, selects) ||
		slices.ContainsFunc(p.RequiredAntiAffinityTerms, selects)
}

// SpreadConstraint is a topology spread constraint with DoNotSchedule.
type SpreadConstraint struct {
	TopologyKey string
	// Pods picks those that count, and Nodes the nodes on which they do.
	Pods                Selector
	Nodes               NodeSelector
	MaxSkew, MinDomains int
	// Label is one that all the picked pods have.
	Label Label
}

package placement

import "slices"

// AffinityTerm is a term of a required pod affinity or anti-affinity.
type AffinityTerm struct {
	// ID is equal for terms that pick the same pods in the same domains.
	ID          string
	TopologyKey string
	// Pods picks by a pod's labels, in the Namespaces and in those whose labels pass the NamespaceSelector, if set.
	Pods              Selector
	Namespaces        []string
	NamespaceSelector func(labels map[string]string) bool
}

// matches reports whether the term picks the pod.
func (s *Snapshot) matches(term AffinityTerm, pod *Pod) bool {
	selected := term.NamespaceSelector != nil && term.NamespaceSelector(s.Namespaces[pod.Namespace])
	return (selected || slices.Contains(term.Namespaces, pod.Namespace)) && term.Pods.Selects(pod)
}

func (s *Snapshot) matchesAny(terms []AffinityTerm, pod *Pod) bool {
	return slices.ContainsFunc(terms, func(term AffinityTerm) bool { return s.matches(term, pod) })
}

// Needs reports whether the other pod meets the pod's required affinity. kube-scheduler demands that one pod meet all
// terms.
func (s *Snapshot) Needs(pod, other *Pod) bool {
	misses := func(term AffinityTerm) bool { return !s.matches(term, other) }
	return len(pod.Affinity) > 0 && !slices.ContainsFunc(pod.Affinity, misses)
}

// Repel reports whether the required anti-affinity of either pod picks the other.
func (s *Snapshot) Repel(pod, other *Pod) bool {
	return s.matchesAny(pod.AntiAffinity, other) || s.matchesAny(other.AntiAffinity, pod)
}

// podsByDomain holds pods by the key of a node label, and then by their node's value for it.
type podsByDomain map[string]map[string][]*Pod

func (d podsByDomain) add(key string, n *Node, pod *Pod) {
	value, labelled := n.Labels[key]
	if !labelled {
		return
	}
	if d[key] == nil {
		d[key] = map[string][]*Pod{}
	}
	d[key][value] = append(d[key][value], pod)
}

// near returns the pods in the node's domain.
func (d podsByDomain) near(key string, n *Node) []*Pod {
	value, labelled := n.Labels[key]
	if !labelled {
		return nil
	}
	return d[key][value]
}

// any reports whether a pod in any domain passes the test.
func (d podsByDomain) any(test func(*Pod) bool) bool {
	for _, byValue := range d {
		for _, pods := range byValue {
			if slices.ContainsFunc(pods, test) {
				return true
			}
		}
	}
	return false
}

// checkPodAffinity applies the pod's required affinity and anti-affinity, and the anti-affinity of other pods.
func checkPodAffinity(c *Cycle, n *Node, view View) Status {
	if view.horizon == empty {
		return Status{}
	}
	stays := func(pod *Pod) bool { return c.Snapshot.mayStay(pod, view) }
	census := c.census()
	for key := range census.repelling {
		if slices.ContainsFunc(census.repelling.near(key, n), stays) {
			return Status{Reason: "an anti-affinity between pods rules the node out", BetweenPods: true}
		}
	}
	// The first of some pods that need each other may go to any domain.
	isFirst := c.Snapshot.Needs(c.Pod, c.Pod) && !census.needed.any(stays)
	for _, term := range c.Pod.Affinity {
		met := isFirst || slices.ContainsFunc(census.needed.near(term.TopologyKey, n), stays)
		if !met {
			return Status{Reason: "the pod's affinity to other pods rules the node out", BetweenPods: true}
		}
	}
	return Status{}
}

// SelectsNamespaces reports whether one of the pod's terms goes by the labels of namespaces.
func (p *Pod) SelectsNamespaces() bool {
	selects := func(term AffinityTerm) bool { return term.NamespaceSelector != nil }
	return slices.ContainsFunc(p.Affinity, selects) || slices.ContainsFunc(p.AntiAffinity, selects)
}

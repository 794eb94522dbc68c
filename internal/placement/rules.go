package placement

import (
	"maps"
	"slices"
)

// Rule is a hard spread constraint, or a term of a required anti-affinity.
type Rule struct {
	// Key is the node label whose values are the domains.
	Key     string
	Selects Selector
	// MaxSkew is 0 for an anti-affinity.
	MaxSkew, MinDomains int
	// Counts, if set, picks the nodes that a spread is over.
	Counts NodeSelector
}

// tally counts the pods that a rule selects in each domain.
type tally struct {
	Rule
	pods map[string]int
	// leaving has the domains with a terminating one. It still repels, but counts for no spread.
	leaving map[string]bool
	// fewest is the least of pods, or -1 until it is needed.
	fewest int
}

// tallies takes a look at every pod, so it is put off until it is needed.
func (c *Cycle) tallies() []*tally {
	if len(c.tallied) == len(c.Pod.Rules) {
		return c.tallied
	}
	for _, rule := range c.Pod.Rules {
		t := &tally{Rule: rule, pods: map[string]int{}, leaving: map[string]bool{}, fewest: -1}
		for _, n := range c.Snapshot.Nodes {
			t.add(n, func(yield func(*Pod) bool) { c.anyNeighbour(n, 0, func(p *Pod) bool { return !yield(p) }) })
		}
		c.tallied = append(c.tallied, t)
	}
	return c.tallied
}

func (t *tally) add(n *Node, pods func(yield func(*Pod) bool)) {
	domain, has := n.Labels[t.Key]
	if !has || t.Counts != nil && !t.Counts(n) {
		return
	}
	count := t.pods[domain]
	for pod := range pods {
		switch {
		case !t.Selects(pod):
		case pod.Terminating:
			t.leaving[domain] = true
		default:
			count++
		}
	}
	t.pods[domain], t.fewest = count, -1
}

// Count tells the cycle of a pod that has come to a node since its rules were first applied.
func (c *Cycle) Count(n *Node, pod *Pod) {
	for _, t := range c.tallied {
		t.add(n, slices.Values([]*Pod{pod}))
	}
}

// RuledOut reports whether the pod's own spread or anti-affinity keeps it off the node now.
func (c *Cycle) RuledOut(n *Node) bool {
	return slices.ContainsFunc(c.tallies(), func(t *tally) bool {
		return t.rulesOut(c.Pod, n) || t.MaxSkew == 0 && t.leaving[n.Labels[t.Key]]
	})
}

// StaysRuledOut is [Cycle.RuledOut] once the terminating pods have gone.
func (c *Cycle) StaysRuledOut(n *Node) bool {
	return slices.ContainsFunc(c.tallies(), func(t *tally) bool { return t.rulesOut(c.Pod, n) })
}

func (t *tally) rulesOut(pod *Pod, n *Node) bool {
	domain, has := n.Labels[t.Key]
	if t.MaxSkew == 0 {
		return has && t.pods[domain] > 0
	}
	if t.fewest < 0 {
		if t.fewest = 0; len(t.pods) >= max(t.MinDomains, 1) {
			t.fewest = slices.Min(slices.Collect(maps.Values(t.pods)))
		}
	}
	skew := t.pods[domain] - t.fewest
	if t.Selects(pod) {
		skew++
	}
	return !has || skew > t.MaxSkew
}

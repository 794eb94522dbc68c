package filter

import (
	"maps"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// spreadCount counts the pods of one constraint in each of its domains.
type spreadCount struct {
	snapshot.SpreadConstraint
	pods map[string]int
	// fewest is the least of those counts, or -1 until it is needed.
	fewest int
}

func (s *spreadCount) counts(pod *snapshot.Pod) bool { return !pod.Terminating && s.Pods.Selects(pod) }

func newSpreadCount(constraint snapshot.SpreadConstraint, nodes []*snapshot.Node) *spreadCount {
	s := &spreadCount{SpreadConstraint: constraint, pods: map[string]int{}, fewest: -1}
	for _, n := range nodes {
		if constraint.Nodes(n) {
			s.pods[n.Labels[constraint.TopologyKey]] = 0
		}
	}
	return s
}

// count adds an occupant to its node's domain, or takes one out that has left.
func (s *spreadCount) count(o snapshot.Occupant) {
	if !s.counts(o.Pod) || !s.Nodes(o.Node) {
		return
	}
	change := 1
	if o.Left {
		change = -1
	}
	s.pods[o.Node.Labels[s.TopologyKey]] += change
	s.fewest = -1
}

// skew returns how many more pods the node's domain would have than the emptiest, once the pod is on the node.
func (s *spreadCount) skew(pod *snapshot.Pod, n *snapshot.Node, view snapshot.View) int {
	count := s.pods[n.Labels[s.TopologyKey]]
	for _, h := range view.Leaving() {
		if s.counts(h.Pod) {
			count--
		}
	}
	if s.fewest < 0 {
		s.fewest = 0
		if len(s.pods) >= max(s.MinDomains, 1) {
			s.fewest = slices.Min(slices.Collect(maps.Values(s.pods)))
		}
	}
	skew := count - min(s.fewest, count)
	if s.Pods.Selects(pod) {
		skew++
	}
	return skew
}

// checkSpread refuses a node on which the pod would break one of its spread constraints.
func checkSpread(f *Filter, n *snapshot.Node, view snapshot.View) Status {
	if len(f.Pod.SpreadConstraints) == 0 || view.IsEmpty() {
		return Status{}
	}
	for _, count := range f.census().spread {
		if count.skew(f.Pod, n, view) > count.MaxSkew {
			return Status{Reason: "the pod's spread constraint rules the node out", BetweenPods: true}
		}
	}
	return Status{}
}

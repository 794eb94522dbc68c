package placement

import (
	"slices"
)

// domain is the nodes that have one value of a label.
type domain struct{ key, value string }

// Affinities returns a test of the required affinities and anti-affinities between the pod and all others, in both
// directions. kube-scheduler applies them by itself, so only what has to foresee its answer needs this.
// The pods that are being deleted count as gone.
func (s *Snapshot) Affinities(pod *Pod) (allows func(*Node) bool) {
	barred, sought := map[domain]bool{}, map[domain]bool{}
	mark := func(domains map[domain]bool, n *Node, rule Rule) {
		if value, has := n.Labels[rule.Key]; has {
			domains[domain{rule.Key, value}] = true
		}
	}
	seeks := func(other *Pod) bool {
		return !slices.ContainsFunc(pod.Seeks, func(rule Rule) bool { return !rule.Selects(other) })
	}
	meet := func(n *Node, other *Pod) {
		for _, rule := range other.Shuns {
			if rule.Selects(pod) {
				mark(barred, n, rule)
			}
		}
		for _, rule := range pod.Shuns {
			if rule.Selects(other) {
				mark(barred, n, rule)
			}
		}
		for _, rule := range pod.Seeks {
			if seeks(other) {
				mark(sought, n, rule)
			}
		}
	}
	for _, n := range s.Nodes {
		if !n.hasShuns && pod.Shuns == nil && pod.Seeks == nil {
			continue
		}
		for _, pods := range [][]Holder{n.Holders, n.Others} {
			for _, h := range pods {
				if !h.Terminating {
					meet(n, h.Pod)
				}
			}
		}
	}
	var keys []string
	for d := range barred {
		if !slices.Contains(keys, d.key) {
			keys = append(keys, d.key)
		}
	}
	// The first of some pods that seek each other may go anywhere.
	first := len(sought) == 0 && seeks(pod)
	return func(n *Node) bool {
		isBarred := func(key string) bool {
			value, has := n.Labels[key]
			return has && barred[domain{key, value}]
		}
		unmet := func(rule Rule) bool {
			value, has := n.Labels[rule.Key]
			return !has || !first && !sought[domain{rule.Key, value}]
		}
		return !slices.ContainsFunc(keys, isBarred) && !slices.ContainsFunc(pod.Seeks, unmet)
	}
}

// TiedTo reports whether a volume of the pod is attached to the node for another pod too, and can be to one only.
func (s *Snapshot) TiedTo(pod *Pod, n *Node) bool {
	return slices.ContainsFunc(pod.Claims, func(claim ClaimID) bool {
		uses := func(h Holder) bool { return h.ID != pod.ID && slices.Contains(h.Claims, claim) }
		return s.Volumes[claim].OneNode && (slices.ContainsFunc(n.Holders, uses) || slices.ContainsFunc(n.Others, uses))
	})
}

// HasItsVolumes reports whether all of the pod's claims are known to be bound.
func (s *Snapshot) HasItsVolumes(pod *Pod) bool {
	return !slices.ContainsFunc(pod.Claims, func(claim ClaimID) bool {
		_, bound := s.Volumes[claim]
		return !bound
	})
}

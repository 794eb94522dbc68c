package placement

import "slices"

// domains holds, for some keys of node labels, some of their values.
type domains map[string]map[string]bool

func (d domains) add(n *Node, key string) {
	if value, has := n.Labels[key]; has {
		if d[key] == nil {
			d[key] = map[string]bool{}
		}
		d[key][value] = true
	}
}

func (d domains) have(n *Node, key string) bool {
	value, has := n.Labels[key]
	return has && d[key][value]
}

// Affinities are the required affinities and anti-affinities between a pod and all others, in both directions.
// kube-scheduler applies them by itself, so only what has to foresee its answer needs them.
type Affinities struct {
	pod            *Pod
	barred, sought domains
}

// Affinities counts the pods that are being deleted as gone.
func (s *Snapshot) Affinities(pod *Pod) Affinities {
	a := Affinities{pod, domains{}, domains{}}
	for _, n := range s.Nodes {
		if !n.hasShuns && pod.Shuns == nil && pod.Seeks == nil {
			continue
		}
		for _, h := range slices.Concat(n.Holders, n.Others) {
			if !h.Terminating {
				a.meet(n, h.Pod)
			}
		}
	}
	return a
}

func (a Affinities) meet(n *Node, other *Pod) {
	for _, rule := range other.Shuns {
		if rule.Selects(a.pod) {
			a.barred.add(n, rule.Key)
		}
	}
	for _, rule := range a.pod.Shuns {
		if rule.Selects(other) {
			a.barred.add(n, rule.Key)
		}
	}
	if a.seeks(other) {
		for _, rule := range a.pod.Seeks {
			a.sought.add(n, rule.Key)
		}
	}
}

// seeks reports whether the other pod meets all terms, as kube-scheduler demands of one.
func (a Affinities) seeks(other *Pod) bool {
	return !slices.ContainsFunc(a.pod.Seeks, func(rule Rule) bool { return !rule.Selects(other) })
}

// Allow reports whether the pod may go to the node. The first of some pods that seek each other may go anywhere.
func (a Affinities) Allow(n *Node) bool {
	for key := range a.barred {
		if a.barred.have(n, key) {
			return false
		}
	}
	return !slices.ContainsFunc(a.pod.Seeks, func(rule Rule) bool {
		_, labelled := n.Labels[rule.Key]
		first := len(a.sought) == 0 && labelled && a.seeks(a.pod)
		return !first && !a.sought.have(n, rule.Key)
	})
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

// LacksClaim reports whether one of the pod's PersistentVolumeClaims does not exist.
func (s *Snapshot) LacksClaim(pod *Pod) bool {
	return slices.ContainsFunc(pod.Claims, func(claim ClaimID) bool {
		_, bound := s.Volumes[claim]
		return !bound && !s.Unbound[claim]
	})
}

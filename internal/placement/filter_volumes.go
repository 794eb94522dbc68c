package placement

import "slices"

// checkVolumes refuses a node from which one of the pod's bound volumes cannot be reached.
func checkVolumes(c *Cycle, n *Node, _ View) Status {
	for _, claim := range c.Pod.Claims {
		if reaches := c.Snapshot.Volumes[claim].Reaches; reaches != nil && !reaches(n) {
			return unresolvable("one of the pod's volumes cannot be reached from the node")
		}
	}
	return Status{}
}

// checkClaimUsers refuses every node while another pod has one of the pod's ReadWriteOncePod claims.
func checkClaimUsers(c *Cycle, _ *Node, view View) Status {
	if len(c.Pod.Claims) == 0 || view.horizon == empty {
		return Status{}
	}
	stays := func(pod *Pod) bool { return c.Snapshot.mayStay(pod, view) }
	if slices.ContainsFunc(c.census().claimUsers, stays) {
		return Status{Reason: "another pod has one of the pod's ReadWriteOncePod claims", BetweenPods: true}
	}
	return Status{}
}

// claimUsers returns the other pods on any node that have one of the pod's ReadWriteOncePod claims.
func (s *Snapshot) claimUsers(pod *Pod) []*Pod {
	var users []*Pod
	for _, claim := range pod.Claims {
		if !s.Volumes[claim].OnePod {
			continue
		}
		for _, n := range s.Nodes {
			for _, pods := range [...][]Holder{n.Holders, n.Others} {
				for _, other := range pods {
					if other.ID != pod.ID && slices.Contains(other.Claims, claim) {
						users = append(users, other.Pod)
					}
				}
			}
		}
	}
	return users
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

package placement

import (
	"cmp"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// LeftAlone tells of a pod's claims for GPUs that kube-scheduler allocates as it likes. The extender has a say only in
// the node. A pod that has no other GPUs is not [Pending].
type LeftAlone struct {
	// GPUs is how many whole ones they ask for at most.
	GPUs int
	// Takes is true while one of them has yet to be allocated.
	Takes bool
	Has   Allocation
	// MaySplit is true if the pod has several GPUs in all, which are not known to be linked.
	MaySplit bool
}

// VerdictLeftAlone decides for a pod that has no other GPUs.
func (s *Snapshot) VerdictLeftAlone(pod *Pod, n *Node) *Verdict {
	return cmp.Or((&Cycle{Snapshot: s, Pod: pod}).refusesLeftAlone(n), &Verdict{Tier: Unknown})
}

// refusesLeftAlone returns nil if any choice that kube-scheduler could make on the node will do.
func (c *Cycle) refusesLeftAlone(n *Node) *Verdict {
	alone, request := c.Pod.LeftAlone, c.Pod.Request
	const since = "since kube-scheduler chooses the GPUs of one of the pod's claims"
	request.DefaultPolicy = c.Snapshot.Policy
	sound := n.Healthy | n.Tainted
	allLinked := n.DRA && n.Allocator != nil && sound.Len() == n.Capacity && n.Shape.Linked(sound)
	switch policy, _ := request.PolicyOn(n.Policy); {
	case alone.MaySplit && policy == names.Require && !allLinked:
		return new(refuse(true, "policy require cannot be assured, %s "+
			"(to run anyway, set the pod's annotation %s=auto)", since, names.PolicyAnnotation))
	case alone.Has.Node == n.Name && n.DRA && !sound.Contains(alone.Has.GPUs):
		return new(refuse(true, "a GPU of the pod's claim is out of service; %s", renewClaim))
	case !alone.Takes:
	case n.Unsound != 0:
		return new(refuse(true, "the node has a free GPU that is out of service and could be allocated, %s "+
			"(an admin can give that GPU a device taint)", since))
	case c.Kept(n)&n.Free != 0:
		return new(refuse(false, "the node has free GPUs that are held for others and could be allocated, %s", since))
	}
	return nil
}

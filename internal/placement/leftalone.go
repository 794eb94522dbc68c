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

const sinceLeftAlone = "since kube-scheduler chooses the GPUs of one of the pod's claims"

// refusesLeftAlone returns nil if any choice that kube-scheduler could make on the node will do.
func (c *Cycle) refusesLeftAlone(n *Node) *Verdict {
	if reason := c.unsafeLeftAlone(n); reason != "" {
		return &Verdict{Reason: reason, Unresolvable: true}
	}
	if c.Pod.LeftAlone.Takes && c.ReservedForOthers(n)&n.Free != 0 {
		return new(refuse(false, "the node has free GPUs that are held for others and could be allocated, %s",
			sinceLeftAlone))
	}
	return nil
}

// unsafeLeftAlone says why kube-scheduler's choice could do harm on the node even if that were empty.
func (c *Cycle) unsafeLeftAlone(n *Node) string {
	alone, request := c.Pod.LeftAlone, c.Pod.Request
	request.DefaultPolicy = c.Snapshot.Policy
	switch policy, _ := request.PolicyOn(n.Policy); {
	case alone.GPUs > 0 && !n.DRA && n.Allocatable[names.GPUResource] > 0:
		return noDriver
	case alone.MaySplit && policy == names.Require && !n.AllLinked:
		return "policy require cannot be assured, " + sinceLeftAlone +
			" (to run anyway, set the pod's annotation " + names.PolicyAnnotation + "=auto)"
	case alone.Has.Node == n.Name && n.DRA && !n.canServe(alone.Has):
		return unusableClaim
	case alone.Takes && n.Unsound != 0:
		return "the node has a free GPU that is out of service and could be allocated, " + sinceLeftAlone +
			" (an admin can give that GPU a device taint)"
	}
	return ""
}

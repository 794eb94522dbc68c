package plan

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Preemption is the victims on one node. kube-scheduler compares nodes by the first, which has the highest priority.
type Preemption struct {
	Victims []placement.PodID
	// Violations counts those that a disruption budget would have kept.
	Violations int
}

// Preempt replaces the victims that kube-scheduler proposes, which it picks by count, with those that free a set that
// the pod accepts. Nothing checks them afterwards, so in any doubt there are none, and nobody dies on that node.
func Preempt(c *placement.Cycle, n *placement.Node, proposed Preemption) Preemption {
	switch {
	case c.KeptBack(n) != nil, c.Snapshot.PlacesFor(c.Pod) != nil: // a replacement waits for its own place
		return Preemption{}
	case n.Allocator == nil && c.Verdict(n).Fits():
		return proposed // another plugin's node, where any GPUs will do
	case c.Snapshot.Budgets == nil:
		return Preemption{}
	case len(proposed.Victims) == 0 && !c.Snapshot.EvictFor.Covers(c.Policy(n)):
		return Preemption{} // newer schedulers also ask where the pod fits by count
	}

	isProposed := func(h placement.Holder) bool { return slices.Contains(proposed.Victims, h.ID) }
	s := evicting(c, n, func(h placement.Holder) bool { return isProposed(h) || evictable(c, h) })
	theirs := slices.DeleteFunc(slices.Clone(s.candidates), func(h placement.Holder) bool { return !isProposed(h) })
	slices.SortStableFunc(theirs, byFallingPriority)
	s.complete = func(chosen []placement.Holder) []placement.Holder { return withNeeded(c.Pod, n, chosen, theirs) }
	victims, cost, found := s.run()
	if !found {
		return Preemption{}
	}

	slices.SortStableFunc(victims, byFallingPriority)
	result := Preemption{Violations: cost.violations}
	for _, victim := range victims {
		result.Victims = append(result.Victims, victim.ID)
	}
	// Of a pod that the snapshot lacks, kube-scheduler knows more than we do.
	for _, id := range proposed.Victims {
		if !slices.ContainsFunc(theirs, is(id)) {
			result.Victims = append(result.Victims, id)
		}
	}
	return result
}

// withNeeded adds kube-scheduler's victims to the chosen ones, but spares those that it wanted only for their GPUs.
func withNeeded(pod *placement.Pod, n *placement.Node, chosen, theirs []placement.Holder) []placement.Holder {
	theirs = slices.DeleteFunc(slices.Clone(theirs), func(h placement.Holder) bool {
		return slices.ContainsFunc(chosen, is(h.ID))
	})
	victims := slices.Concat(chosen, theirs)
	for _, h := range theirs {
		if h.Request.GPUs == 0 || h.Terminating || mayConflict(pod, h.Pod) {
			continue
		}
		if fewer := slices.DeleteFunc(slices.Clone(victims), is(h.ID)); shortWithout(pod, n, fewer) == "" {
			victims = fewer
		}
	}
	return victims
}

// mayConflict reports whether kube-scheduler may have picked victim for a reason that is no resource.
func mayConflict(pod, victim *placement.Pod) bool {
	isVictims := func(claim placement.ClaimID) bool { return slices.Contains(victim.Claims, claim) }
	return pod.Repels.Selects(victim) || victim.Repels.Selects(pod) || pod.Spreads.Selects(victim) ||
		pod.PortsClash(victim) || slices.ContainsFunc(pod.Claims, isVictims)
}

func is(pod placement.PodID) func(placement.Holder) bool {
	return func(h placement.Holder) bool { return h.ID == pod }
}

func byFallingPriority(a, b placement.Holder) int { return cmp.Compare(b.Priority, a.Priority) }

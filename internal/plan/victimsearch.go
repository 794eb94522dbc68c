package plan

import (
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// victimSearch chooses a pod's victims among all nodes, whether kube-scheduler then preempts or the extender evicts.
type victimSearch struct {
	cycle *placement.Cycle
	pod   *snapshot.Pending
	area  snapshot.TopologyDomain
	// proposals are kube-scheduler's victims by node. They are nil unless it is asking.
	proposals map[string]Preemption
	// doubted reports whether kube-scheduler has of late kept such a pod off a node that our filter accepts.
	doubted func() bool
}

// choice is the victims on one node.
type choice struct {
	Disruption
	cost disruptionCost
}

// awaitsPredecessor reports whether the pod is going to get the linked set that a pod of its workload is leaving.
func awaitsPredecessor(c *placement.Cycle) bool {
	policy, _ := c.Request.PolicyOn("")
	return c.Request.Replaces && policy != names.Prefer
}

// needsNone reports whether the pod gets no victims for now, other than for links that it may have them for.
func (v victimSearch) needsNone() bool {
	c := v.cycle
	return c.Snapshot.Budgets == nil || awaitsPredecessor(c) || v.couldStart(c.WithoutLinks())
}

// run returns the choices of the least cost, in the order of their nodes, and the answer of [victimSearch.needsNone].
func (v victimSearch) run() (best []choice, needsNone bool) {
	c := v.cycle
	if c.Snapshot.Budgets == nil || awaitsPredecessor(c) {
		return nil, true
	}
	withoutLinks := c.WithoutLinks()
	couldStart := v.couldStart(withoutLinks)
	// unavoidable is how many budgets would be broken even without regard to links.
	unavoidable := math.MaxInt
	if couldStart {
		unavoidable = 0
	}
	linkedOnly := c.WithPolicy(names.Require)
	for _, n := range c.Snapshot.Nodes {
		policy := c.Policy(n)
		needsLinks := policy == names.Require && c.Pod.GPUs > 1
		var goals []*placement.Cycle
		switch {
		case !couldStart && c.Pod.GPUs == 1:
			goals = []*placement.Cycle{withoutLinks}
		case !couldStart:
			goals = []*placement.Cycle{linkedOnly, withoutLinks}
		case needsLinks || (c.Pod.GPUs > 1 && c.Snapshot.EvictFor.Covers(policy)):
			goals = []*placement.Cycle{linkedOnly}
		}
		for _, goal := range goals {
			found, ok := v.on(goal, n)
			if !ok {
				continue
			}
			unavoidable = min(unavoidable, found.cost.violations)
			if found.Linked || !needsLinks {
				best = keepCheapest(best, found)
			}
		}
	}
	if len(best) > 0 && best[0].cost.violations > unavoidable {
		return nil, couldStart
	}
	return best, couldStart
}

// keepCheapest adds a choice to those of the least cost so far. A node has one at most.
func keepCheapest(best []choice, next choice) []choice {
	switch {
	case len(best) == 0 || next.cost.compare(best[0].cost) < 0:
		return []choice{next}
	case next.cost == best[0].cost && next.Node != best[len(best)-1].Node:
		return append(best, next)
	}
	return best
}

// couldStart reports whether stock Kubernetes would start the pod without a victim. It knows nothing of links, nor of
// the reservations that are filling.
func (v victimSearch) couldStart(withoutLinks *placement.Cycle) bool {
	s := withoutLinks.Snapshot
	fresh := v.pod.Attempt != nil && s.Now.Sub(v.pod.Attempt.At) < freshAttempt
	if !fresh && v.proposals != nil {
		return false // kube-scheduler's own filters have left no node to ask about
	}
	return slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool {
		refused := (fresh && !v.pod.Attempt.WasFeasible(n)) || len(v.proposals[n.Name].Victims) > 0
		if refused || n.FreeCount() < v.pod.GPUs || !v.area.Contains(n) || withoutLinks.PreFilter(n) != nil {
			return false
		}
		devices := withoutLinks.DevicesUnderStock(n)
		if s.GangOf(v.pod.Pod) != nil { // that was asked for its whole gang, before the gang was admitted
			devices = withoutLinks.Devices(n)
		}
		verdict := withoutLinks.Fit(devices)
		return verdict.Fits() && withoutLinks.Filter(n, snapshot.Now).OK()
	})
}

// on returns the cheapest victims on one node after whose end the goal's pod fits.
func (v victimSearch) on(goal *placement.Cycle, n *snapshot.Node) (choice, bool) {
	s, mayBreakBudgets, ok := v.searchOn(goal, n)
	if !ok {
		return choice{}, false
	}
	found := choice{Disruption: Disruption{Reason: ForPriority, For: v.pod, Node: n.Name}}
	if n.Allocator == nil {
		// Another plugin chooses the GPUs, so kube-scheduler's victims are as good as any.
		found.Victims = s.complete(nil)
		found.cost = s.cost(found.Victims...)
		found.cost.violations = v.proposals[n.Name].Violations
		ok = goal.Verdict(n).Fits()
	} else {
		found.Victims, found.cost, ok = s.run()
	}
	found.Linked = s.verdictWithout(found.Victims).Tier == placement.Linked
	found.cost.unlinked = !found.Linked
	return found, ok && (mayBreakBudgets || found.cost.violations == 0)
}

// searchOn prepares the search on a node, if anybody would remove victims there. Only kube-scheduler can break a
// budget, since the Eviction API refuses to.
func (v victimSearch) searchOn(goal *placement.Cycle, n *snapshot.Node) (s search, byScheduler, ok bool) {
	c := v.cycle
	proposal, proposed := v.proposals[n.Name]
	if (!proposed && !n.HasPodBelow(c.Pod.Priority)) || !v.area.Contains(n) || c.PreFilter(n) != nil {
		return s, false, false
	}
	spared := func(h snapshot.Holder) bool { return slices.Contains(v.pod.EvictionDenied, h.ID) || spent(c, h) }
	mayGo := func(h snapshot.Holder) bool { return !spared(h) && evictable(c, h) }
	evictsForLinks := c.Snapshot.EvictFor.Covers(c.Policy(n))
	switch {
	case len(proposal.Victims) > 0:
		return correcting(goal, n, proposal), true, true
	case n.Allocator == nil:
		return s, false, false
	case proposed: // newer schedulers also ask where the pod fits by count
		return correcting(goal, n, proposal), true, evictsForLinks
	case !mayEvictFor(c.Snapshot, v.pod):
		return s, false, false
	case c.LacksClaimable(n):
		// Without an attempt to go by, any sign that kube-scheduler has other objections spares the victims.
		if v.doubted() || c.Snapshot.LacksPVC(c.Pod) {
			return s, false, false
		}
		return makingRoom(goal, n, spared), false, true
	case evictsForLinks && v.pod.Attempt.Refused() && v.pod.Attempt.WasFeasible(n):
		return evicting(goal, n, mayGo), false, true
	}
	return s, false, false
}

// mayEvictFor reports whether the extender itself may begin a round of evictions for the pod.
// What a claim that is left alone would take is not known, so its pod's victims could go in vain.
func mayEvictFor(s *snapshot.Snapshot, pod *snapshot.Pending) bool {
	backsOff := s.Now.Sub(pod.EvictionFailed) < evictionBackOff
	return pod.Preempts && pod.UnmanagedClaims.GPUs == 0 && pod.Rounds < maxRounds && !backsOff
}

package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// MayEvict reports whether the extender may pick victim for pod. One that the pod needs beside it would die in vain.
func MayEvict(pod, victim *placement.Pod, now time.Time) bool {
	return victim.Priority < pod.Priority && !now.Before(victim.ProtectedUntil) && !pod.Needs.Selects(victim)
}

// evicting prepares the search among those pods of a node that may go.
func evicting(c *placement.Cycle, n *placement.Node, mayGo func(placement.Holder) bool) search {
	s, kept := search{cycle: c, devices: c.Prospect(n)}, c.Kept(n)
	for _, h := range slices.Concat(n.Holders, n.Others) {
		if h.GPUs &^= kept; h.Terminating {
			// Its GPUs are part of the prospect already, unless it is stuck.
			h.GPUs, h.Budgets = 0, nil
		}
		if mayGo(h) {
			s.candidates = append(s.candidates, h)
		}
	}
	return s
}

// makingRoom prepares a search that also frees CPUs, memory and host ports, as kube-scheduler's own would.
func makingRoom(c *placement.Cycle, n *placement.Node, spared func(placement.Holder) bool) search {
	s := evicting(c, n, func(h placement.Holder) bool {
		return h.Basis != placement.Assumed && MayEvict(c.Pod, h.Pod, c.Snapshot.Now) && !spared(h) && !h.Terminating
	})
	leaving := slices.DeleteFunc(slices.Concat(n.Holders, n.Others), func(h placement.Holder) bool {
		return !h.Terminating || c.Snapshot.Stuck(h.Pod)
	})
	s.accepts = func(victims []placement.Holder) bool {
		gone := slices.Concat(victims, leaving)
		clashes := func(h placement.Holder) bool {
			return c.Pod.PortsClash(h.Pod) && !slices.ContainsFunc(gone, is(h.ID))
		}
		return shortWithout(c.Pod, n, gone) == "" && !slices.ContainsFunc(slices.Concat(n.Holders, n.Others), clashes)
	}
	// All go, and then each stays that can, from the highest priority down.
	all, enough := slices.SortedStableFunc(slices.Values(s.candidates), byFallingPriority), s.accepts
	s.complete = func(chosen []placement.Holder) []placement.Holder {
		if enough(chosen) {
			return chosen
		}
		victims := all
		for _, h := range all {
			fewer := slices.DeleteFunc(slices.Clone(victims), is(h.ID))
			if !slices.ContainsFunc(chosen, is(h.ID)) && enough(fewer) {
				victims = fewer
			}
		}
		return victims
	}
	if !s.fitsWithout(all) || !enough(all) {
		s.candidates = nil
	}
	return s
}

func evictable(c *placement.Cycle, h placement.Holder) bool {
	return h.Request.GPUs > 0 && h.Basis != placement.Assumed && MayEvict(c.Pod, h.Pod, c.Snapshot.Now)
}

// RequireHint is said of the nodes that pass [RequireWouldEvict].
const RequireHint = "with " + names.PolicyAnnotation + "=require it would evict pods of lower priority here"

// RequireWouldEvict returns a test for the nodes on which an auto pod evicts nobody, but would with require.
func RequireWouldEvict(c *placement.Cycle) func(*placement.Node) bool {
	strict := c.WithPolicy(names.Require)
	mayGo := func(h placement.Holder) bool { return evictable(c, h) }
	return func(n *placement.Node) bool {
		return c.Snapshot.EvictFor == names.EvictForRequire && c.Policy(n) == names.Auto && couldEvict(strict, n, mayGo)
	}
}

// couldEvict reports whether the pod would fit on a node if all that may go left.
func couldEvict(c *placement.Cycle, n *placement.Node, mayGo func(placement.Holder) bool) bool {
	if !c.Pod.Preempts || !n.HasPodBelow(c.Pod.Priority) {
		return false
	}
	if !c.Snapshot.EvictFor.Covers(c.Policy(n)) || !slices.ContainsFunc(n.Holders, mayGo) {
		return false
	}
	s := evicting(c, n, mayGo)
	return s.fitsWithout(s.candidates)
}

// InTheWay returns the fewest pods after whose end the pod would get GPUs on a node, whoever they are.
// short is a resource other than GPUs of which the node would still have too little then.
func InTheWay(c *placement.Cycle, n *placement.Node) (pods []placement.Holder, short placement.ResourceName) {
	s := search{cycle: c, devices: c.Devices(n), fewest: true}
	kept := c.Kept(n)
	for _, h := range n.Holders {
		h.GPUs &^= kept
		s.candidates = append(s.candidates, h)
	}
	pods, _, _ = s.run()
	return pods, shortWithout(c.Pod, n, pods)
}

// shortWithout returns a resource other than GPUs of which a node has too little for the pod once the victims are gone.
func shortWithout(pod *placement.Pod, n *placement.Node, victims []placement.Holder) placement.ResourceName {
	spare := placement.Resources{}
	maps.Copy(spare, n.Spare)
	for _, victim := range victims {
		spare.Add(victim.Requests)
	}
	return pod.Requests.Short(spare, names.GPUResource)
}

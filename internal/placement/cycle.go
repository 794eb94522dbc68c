// Package placement decides which GPUs a pod gets on a node, how well the node suits it, and why not. It has no I/O,
// clock or Kubernetes types. The extender, explain and simulate all go through [NewCycle].
package placement

import (
	"fmt"
	"slices"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement/filter"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// Cycle is one try at placing one pod, like kube-scheduler's scheduling cycle. It is not safe for concurrent use.
type Cycle struct {
	Snapshot *snapshot.Snapshot
	Pod      *snapshot.Pod
	// Request is the pod's, with all that depends on the cluster.
	Request snapshot.Request
	// Fallback is why an auto pod no longer waits for links.
	Fallback snapshot.FallbackReason
	// Memo, if set, spares the cycle the verdicts of earlier ones.
	Memo *Memo

	// behind is true if a waiter is ahead of the pod, and hasTurn if kube-scheduler lets it take its own turn.
	behind, hasTurn bool
	// lastIsland is true if the nodes that it has surveyed have just one between them.
	lastIsland bool
	// A member of a gang waits for the rest, or has an area and perhaps a turn.
	waitsForGang bool
	area         snapshot.TopologyDomain
	seat         snapshot.Reservation
	// places are those that are held for the pod, if it replaces one that was moved.
	places   []snapshot.Assignment
	filter   *filter.Filter
	verdicts verdictTable
}

// NewCycle begins to place a pod that asks for at least one GPU.
func NewCycle(s *snapshot.Snapshot, pod *snapshot.Pod) *Cycle {
	c := &Cycle{Snapshot: s, Pod: pod, Request: pod.Request, verdicts: verdictTable{}}
	c.filter = &filter.Filter{Snapshot: s, Pod: pod}
	c.behind = s.First != nil && s.First.ID != pod.ID && snapshot.CompareWaiters(s.First, pod) < 0
	c.Request.Pinned = pod.Pinned && !s.Kueue // if Kueue has counted on a set, that is worth a moment's wait
	if c.Request.DefaultPolicy = s.Policy; pod.GPUs > 1 {
		c.Request.Linkable = c.anyCouldLink()
	}
	if gang := s.GangOf(pod); gang != nil {
		c.join(gang)
	}
	if pod.MayFallBack() {
		c.Fallback = fallbackOf(s, pod)
	}
	c.places = s.PlacesFor(pod)
	// A place is as good as the one that was left, and an allocation does not get better.
	c.Request.FallenBack = pod.FallenBack || c.Fallback != "" || c.places != nil || pod.Allocated.Node != ""
	if pod.Service && pod.GPUs > 1 {
		c.Request.Replaces = c.TakeOver().Exists()
	}
	return c
}

// WithPolicy returns the cycle that the pod would have with this policy of its own.
func (c *Cycle) WithPolicy(policy names.Policy) *Cycle {
	changed := *c
	changed.Request.Policy, changed.verdicts = policy, verdictTable{}
	return &changed
}

// WithoutLinks returns the cycle that the pod would have if it did not wait for links.
func (c *Cycle) WithoutLinks() *Cycle {
	changed := c.WithPolicy(c.Request.Policy)
	changed.Request.FallenBack = true
	if policy, _ := c.Request.PolicyOn(""); policy == names.Require {
		changed.Request.Policy = names.Prefer
	}
	return changed
}

// Policy returns the one that applies on a node. It is empty if that would be the node's, and it is mistyped.
func (c *Cycle) Policy(n *snapshot.Node) names.Policy {
	policy, _ := c.Request.PolicyOn(n.Policy)
	return policy
}

// LinkedOnly reports whether the pod waits for links on a node that has no policy of its own.
func (c *Cycle) LinkedOnly() bool {
	policy, _ := c.Request.PolicyOn("")
	patient := policy == names.Auto && c.Request.Linkable && !c.Request.FallenBack
	return c.Pod.GPUs > 1 && (policy == names.Require || patient)
}

// Verdict decides on a node that has passed kube-scheduler's own filters. Nodes that look alike share the result.
func (c *Cycle) Verdict(n *snapshot.Node) *Verdict {
	if refusal := c.PreFilter(n); refusal != nil {
		return refusal
	}
	return c.verdictOn(c.found(n), c.verdicts)
}

// found is [Cycle.Devices] as a handle.
func (c *Cycle) found(n *snapshot.Node) unique.Handle[snapshot.Devices] {
	if n.HasBinds || len(n.Nominees) > 0 || len(n.Reservations) > 0 && n.Free != 0 || c.behind && n.FreedSinceLastPlan != 0 {
		if own := c.Devices(n); own.Free != n.Free || n.DRA {
			return unique.Make(own)
		}
	}
	return n.HandleFor(&c.Request)
}

// Verdicts returns the [Cycle.Verdict] of each node. Thousands of nodes are not in the processor's cache, and a
// short loop has it fetch many at once.
func (c *Cycle) Verdicts(nodes []*snapshot.Node) []*Verdict {
	found := make([]unique.Handle[snapshot.Devices], len(nodes))
	for i, n := range nodes {
		found[i] = c.found(n)
	}
	known := c.verdicts
	if c.Memo != nil {
		borrowed, giveBack := c.Memo.borrow(fmt.Sprintf("%#v %q", c.Request, c.Pod.Invalid))
		defer giveBack()
		known = borrowed
	}
	verdicts := make([]*Verdict, len(nodes))
	for i, n := range nodes {
		if verdicts[i] = c.PreFilter(n); verdicts[i] == nil {
			verdicts[i] = c.verdictOn(found[i], known)
		}
	}
	return verdicts
}

func (c *Cycle) verdictOn(devices unique.Handle[snapshot.Devices], known verdictTable) *Verdict {
	verdict := known[devices]
	if verdict == nil {
		verdict = new(c.Fit(devices.Value()))
		known[devices] = verdict
	}
	return verdict
}

// Fit decides on devices as they are given, such as with more of them free.
func (c *Cycle) Fit(devices snapshot.Devices) Verdict {
	if c.Pod.Invalid != "" {
		return Verdict{Reason: "correct the pod's " + c.Pod.Invalid, Unresolvable: true}
	}
	return Fit(devices, c.Request)
}

// Answer is [Cycle.Verdicts] for the nodes of one of kube-scheduler's calls.
func (c *Cycle) Answer(nodes []*snapshot.Node) []*Verdict {
	// A waiter that can take its turn leaves later ones theirs. A member of a group goes where that is near.
	if p := c.Snapshot.Pending[c.Pod.ID]; p != nil && p.Reservation.Ready && p.Group == "" {
		c.hasTurn = slices.Contains(nodes, c.Snapshot.Node(p.Reservation.Node))
	}
	verdicts := c.Verdicts(nodes)
	if c.seat.Ready {
		c.keepToSeat(nodes, verdicts)
	}
	return verdicts
}

// Filter says whether kube-scheduler would let the pod onto the node in a view. Which GPUs the pod would get there is
// a question for [Cycle.Verdict].
func (c *Cycle) Filter(n *snapshot.Node, view snapshot.View) filter.Status {
	return c.filter.Check(n, view)
}

// DependsOnOtherNodes reports whether the pods on one node can decide if the pod passes the filter on another.
func (c *Cycle) DependsOnOtherNodes() bool { return c.filter.DependsOnOtherNodes() }

// Count tells the cycle of a pod that has come to a node.
func (c *Cycle) Count(n *snapshot.Node, pod *snapshot.Pod) { c.filter.Count(n, pod) }

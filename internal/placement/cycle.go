package placement

import (
	"fmt"
	"slices"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Cycle is one try at placing one pod, like kube-scheduler's scheduling cycle. It is not safe for concurrent use.
type Cycle struct {
	Snapshot *Snapshot
	Pod      *Pod
	// Request is the pod's, with all that depends on the cluster.
	Request Request
	Settled Cause

	// behind is true if a waiter is ahead of the pod, and hasTurn if kube-scheduler lets it take its own turn.
	behind, hasTurn bool
	// lastIsland is true if the nodes that it has surveyed have just one between them.
	lastIsland bool
	// A member of a gang waits for the rest, or has an area and perhaps a turn.
	waitsForGang bool
	area         Area
	seat         Hold
	// places are those that are held for the pod, if it replaces one that was moved.
	places   []Place
	tallied  []*tally
	verdicts verdictTable
}

// Cycle begins to place a pod that asks for at least one GPU.
func (s *Snapshot) Cycle(pod *Pod) *Cycle {
	c := &Cycle{Snapshot: s, Pod: pod, Request: pod.Request, verdicts: verdictTable{}}
	c.behind = s.First != nil && s.First.ID != pod.ID && CompareWaiters(s.First, pod) < 0
	c.Request.Pinned = pod.Pinned && !s.Kueue // if Kueue has counted on a set, that is worth a moment's wait
	if c.Request.DefaultPolicy = s.Policy; pod.GPUs > 1 {
		c.Request.Linkable = c.anyCouldLink()
	}
	if gang := s.GangOf(pod); gang != nil {
		c.join(gang)
	} else {
		c.Settled = c.settled()
	}
	c.places = s.PlacesFor(pod)
	// A place is as good as the one that was left, and an allocation does not get better.
	c.Request.Expired = c.Settled != "" || c.places != nil || pod.Allocated.Node != ""
	return c
}

// MaxWaitOf returns the pod's limit on waiting, or else the cluster's.
func (s *Snapshot) MaxWaitOf(pod *Pod) names.MaxWait {
	if pod.MaxWait.IsSet {
		return pod.MaxWait
	}
	return s.MaxWait
}

// Expired reports whether the pod has a max-wait that has run out. One of "0s" always has.
func (s *Snapshot) Expired(pod *Pod) bool {
	maxWait, waits := s.MaxWaitOf(pod), !pod.WaitingSince.IsZero()
	return maxWait.IsSet && (maxWait.Limit == 0 || waits && s.Now.Sub(pod.WaitingSince) >= maxWait.Limit)
}

// WithPolicy returns the cycle that the pod would have with this policy of its own.
func (c *Cycle) WithPolicy(policy names.Policy) *Cycle {
	changed := *c
	changed.Request.Policy, changed.verdicts = policy, verdictTable{}
	return &changed
}

// Policy returns the one that applies on a node. It is empty if that would be the node's, and it is mistyped.
func (c *Cycle) Policy(n *Node) names.Policy {
	policy, _ := c.Request.PolicyOn(n.Policy)
	return policy
}

// LinkedOnly reports whether the pod waits for links on a node that has no policy of its own.
func (c *Cycle) LinkedOnly() bool {
	policy, _ := c.Request.PolicyOn("")
	patient := policy == names.Auto && c.Request.Linkable && !c.Request.Expired
	return c.Pod.GPUs > 1 && (policy == names.Require || patient)
}

// Verdict decides on a node that has passed kube-scheduler's own filters. Nodes that look alike share the result.
func (c *Cycle) Verdict(n *Node) *Verdict {
	if refusal := c.KeptBack(n); refusal != nil {
		return refusal
	}
	return c.verdictOn(c.found(n), c.verdicts)
}

// found is [Cycle.Devices] as a handle.
func (c *Cycle) found(n *Node) unique.Handle[Devices] {
	if n.hasBinds || len(n.Nominees) > 0 || len(n.Holds) > 0 && n.Free != 0 || c.behind && n.Unplanned != 0 {
		if own := c.Devices(n); own.Free != n.Free || n.DRA {
			return unique.Make(own)
		}
	}
	return n.handleFor(&c.Request)
}

// Verdicts returns the [Cycle.Verdict] of each node. Thousands of nodes are not in the processor's cache, and a
// short loop has it fetch many at once.
func (c *Cycle) Verdicts(nodes []*Node) []*Verdict {
	found := make([]unique.Handle[Devices], len(nodes))
	for i, n := range nodes {
		found[i] = c.found(n)
	}
	known := c.verdicts
	if memo := c.Snapshot.Memo; memo != nil {
		borrowed, giveBack := memo.borrow(fmt.Sprintf("%#v %q", c.Request, c.Pod.Invalid))
		defer giveBack()
		known = borrowed
	}
	verdicts := make([]*Verdict, len(nodes))
	for i, n := range nodes {
		if verdicts[i] = c.KeptBack(n); verdicts[i] == nil {
			verdicts[i] = c.verdictOn(found[i], known)
		}
	}
	return verdicts
}

func (c *Cycle) verdictOn(devices unique.Handle[Devices], known verdictTable) *Verdict {
	verdict := known[devices]
	if verdict == nil {
		verdict = new(c.Fit(devices.Value()))
		known[devices] = verdict
	}
	return verdict
}

// Fit decides on devices as they are given, such as with more of them free.
func (c *Cycle) Fit(devices Devices) Verdict {
	if c.Pod.Invalid != "" {
		return Verdict{Reason: "correct the pod's " + c.Pod.Invalid, Permanent: true}
	}
	return devices.Fit(c.Request)
}

// Predict is [Cycle.Verdict] for any node. It first applies those of kube-scheduler's filters that a snapshot can.
func (c *Cycle) Predict(n *Node) *Verdict {
	// A fault explains more than the missing allocatable GPUs that it leads to.
	if reason := c.unmet(n, ""); reason != "" && n.Fault == "" {
		return &Verdict{Reason: reason, Permanent: true}
	}
	verdict := c.Verdict(n)
	if short := c.Pod.Requests.Short(n.Spare, ""); short != "" && verdict.Fits() {
		return &Verdict{Reason: "other pods leave too little " + string(short)}
	}
	if verdict.Fits() && c.PortTaken(n, 0) {
		return &Verdict{Reason: "another pod has one of the pod's host ports"}
	}
	if verdict.Fits() && c.RuledOut(n) {
		return &Verdict{Reason: "the pod's spread constraint or anti-affinity rules the node out"}
	}
	return verdict
}

// Filter is [Cycle.Verdicts] for the nodes of one of kube-scheduler's calls.
func (c *Cycle) Filter(nodes []*Node) []*Verdict {
	// A waiter that can take its turn leaves later ones theirs. A member of a group goes where that is near.
	if p := c.Snapshot.Pending[c.Pod.ID]; p != nil && p.Hold.Kind == Turn && p.Group == "" {
		c.hasTurn = slices.Contains(nodes, c.Snapshot.Node(p.Hold.Node))
	}
	verdicts := c.Verdicts(nodes)
	if c.seat.Kind == Turn {
		c.keepToSeat(nodes, verdicts)
	}
	return verdicts
}

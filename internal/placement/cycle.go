package placement

import (
	"slices"
	"time"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Cycle is one try at placing one pod, like kube-scheduler's scheduling cycle. It is not safe for concurrent use.
type Cycle struct {
	Snapshot *Snapshot
	Pod      *Pod
	// Request is the pod's, with all that depends on the cluster.
	Request Request

	// Most of a large cluster's nodes look like some other.
	verdicts map[unique.Handle[Devices]]*Verdict
}

// Cycle begins to place a pod that asks for at least one GPU.
func (s *Snapshot) Cycle(pod *Pod) *Cycle {
	c := &Cycle{Snapshot: s, Pod: pod, Request: pod.Request, verdicts: map[unique.Handle[Devices]]*Verdict{}}
	c.Request.DefaultPolicy = s.Policy
	if maxWait := c.MaxWait(); maxWait.IsSet {
		waits := !pod.WaitingSince.IsZero()
		c.Request.Expired = maxWait.Limit == 0 || waits && s.Now.Sub(pod.WaitingSince) >= maxWait.Limit
	}
	c.Request.Linkable = pod.GPUs > 1 && slices.ContainsFunc(s.Nodes, c.couldLink)
	return c
}

// WithPolicy returns the cycle that the pod would have with this policy of its own.
func (c *Cycle) WithPolicy(policy names.Policy) *Cycle {
	changed := *c
	changed.Request.Policy, changed.verdicts = policy, map[unique.Handle[Devices]]*Verdict{}
	return &changed
}

// MaxWait returns the pod's limit on waiting, or else the cluster's.
func (c *Cycle) MaxWait() names.MaxWait {
	if c.Pod.MaxWait.IsSet {
		return c.Pod.MaxWait
	}
	return c.Snapshot.MaxWait
}

// Policy returns the one that applies on a node. It is empty if that would be the node's, and it is mistyped.
func (c *Cycle) Policy(n *Node) names.Policy {
	policy, _ := c.Request.PolicyOn(n.Policy)
	return policy
}

// kubeletLag is how long after the plugin's phase has changed the kubelet's count of GPUs may still be wrong.
const kubeletLag = 2 * time.Minute

// couldLink reports whether the pod may run on the node, and would get a linked set there once other pods have left.
func (c *Cycle) couldLink(n *Node) bool {
	// A restart of the plugin must not make waiting pods settle for less, so Allocatable is no guide: it drops to zero
	// at once. The kubelet keeps a lost plugin's capacity for five minutes, but has none just after its own restart.
	hasPlugin := n.Capacity >= c.Pod.GPUs || c.Snapshot.Now.Sub(n.PhaseSince) < kubeletLag
	return hasPlugin && n.CouldLink(c.Request) && c.unmet(n, names.GPUResource) == ""
}

// unmet says why the pod could not run on the node even if that were empty.
func (c *Cycle) unmet(n *Node, except ResourceName) string {
	if c.Pod.Unmet != nil {
		if reason := c.Pod.Unmet(n); reason != "" {
			return reason
		}
	}
	for _, claim := range c.Pod.Claims {
		if reaches := c.Snapshot.Volumes[claim]; reaches != nil && !reaches(n) {
			return "one of the pod's volumes cannot be reached from the node"
		}
	}
	if short := c.Pod.Requests.Short(n.Allocatable, except); short != "" {
		return "the node has too little " + string(short) + " for the pod"
	}
	return ""
}

// Verdict decides on a node that has passed kube-scheduler's own filters. Nodes that look alike share the result.
func (c *Cycle) Verdict(n *Node) *Verdict {
	devices := n.devices
	if n.hasBinds || len(n.Nominees) > 0 {
		devices = unique.Make(c.Devices(n))
	}
	verdict := c.verdicts[devices]
	if verdict == nil {
		verdict = new(c.Fit(devices.Value()))
		c.verdicts[devices] = verdict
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
	return verdict
}

// Filter returns the [Cycle.Verdict] of each node.
func (c *Cycle) Filter(nodes []*Node) []*Verdict {
	verdicts := make([]*Verdict, len(nodes))
	for i, n := range nodes {
		verdicts[i] = c.Verdict(n)
	}
	return verdicts
}

// Attempt sums up the verdicts that kube-scheduler is given for the named nodes.
func (c *Cycle) Attempt(nodes []string, verdicts []*Verdict) *Attempt {
	attempt := &Attempt{Pod: c.Pod, At: c.Snapshot.Now, Nodes: nodes}
	if slices.ContainsFunc(verdicts, (*Verdict).Fits) {
		attempt.Verdicts, attempt.GroupNodes = verdicts, len(c.group().nodes)
	} else {
		attempt.Unlinked = slices.ContainsFunc(verdicts, func(v *Verdict) bool { return v.Unlinked })
	}
	return attempt
}

package placement

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// settleAfter lets the watch catch up first. In a rollout, a new pod can come just before an old one is deleted.
	settleAfter = 3 * time.Second
	// DependedOnWait is the longest that a pod waits for links while running pods depend on it.
	DependedOnWait = time.Minute
)

// Cause is why an auto pod no longer waits for links. It is empty if it does, or never did.
type Cause string

// The causes.
const (
	CauseMaxWait     Cause = "max-wait"
	CauseReplicas    Cause = "replicas"
	CauseRollout     Cause = "rollout"
	CauseRules       Cause = "rules"
	CausePinned      Cause = "pinned"
	CauseGangSize    Cause = "gang-size"
	CauseGangStarted Cause = "gang-started"
)

// Text gives the cause and its remedy.
func (c Cause) Text() string {
	return map[Cause]string{
		CauseMaxWait: "its max-wait has run out; raise " + names.MaxWaitAnnotation + " to wait longer",
		CauseReplicas: "replicas of its own workload hold all the GPUs that could be linked for it; " +
			"run fewer replicas, or add nodes with NVLink",
		CauseRollout: "a rolling update waits for it; with maxSurge: 0 and maxUnavailable: 1 in the Deployment's " +
			"strategy, each new pod gets the GPUs of an old one",
		CauseRules: "its own spread constraint or anti-affinity rules out every node that could link it; select " +
			"nodes by " + names.LargestIslandLabel + ", or make that rule a preference",
		CausePinned: "Kueue has pinned it to a node on which no linked set is about to come free; " +
			"with " + names.PolicyAnnotation + "=require it would wait there",
		CauseGangSize: "the cluster cannot link every pod of its gang; run fewer pods, or add nodes with NVLink",
		CauseGangStarted: "the rest of its gang runs, and waits for it; set " + names.MaxWaitAnnotation +
			" to wait longer",
	}[c]
}

// Patience is equal for pods of one shape and owner that have the same [Cycle.Settled].
type Patience struct{ expired, tried, overdue bool }

// PatienceOf looks at how long the pod has waited.
func (s *Snapshot) PatienceOf(pod *Pod) Patience {
	p := Patience{expired: s.Expired(pod)}
	if !pod.WaitingSince.IsZero() && (pod.Workload != "" || pod.Rules != nil || pod.Pinned) {
		waited := s.Now.Sub(pod.WaitingSince)
		p.tried, p.overdue = waited >= settleAfter, waited >= DependedOnWait && !pod.MaxWait.IsSet
	}
	return p
}

// settled finds out whether the pod would wait in vain.
func (c *Cycle) settled() Cause {
	patience := c.Snapshot.PatienceOf(c.Pod)
	switch {
	case patience.expired:
		return CauseMaxWait
	case !patience.tried || !c.Request.Linkable:
		return ""
	case c.Pod.Pinned && !slices.ContainsFunc(c.Snapshot.Nodes, c.linksSoon):
		return CausePinned
	}
	couldLink := func(n *Node) bool {
		devices := n.For(c.Request)
		for _, h := range n.fellows(c.Pod) {
			if !h.Terminating {
				devices.Healthy &^= h.GPUs
			}
		}
		return devices.CouldLink(c.Request) && c.counts(n)
	}
	switch first := slices.IndexFunc(c.Snapshot.Nodes, couldLink); {
	case (first < 0 || patience.overdue) && c.surges():
		return CauseRollout
	case first < 0:
		return CauseReplicas
	case !slices.ContainsFunc(c.Snapshot.Nodes[first:], func(n *Node) bool {
		return !c.StaysRuledOut(n) && couldLink(n)
	}):
		return CauseRules
	}
	return ""
}

// linksSoon reports whether the node will have a linked set for the pod once the terminating pods have gone.
func (c *Cycle) linksSoon(n *Node) bool {
	devices := n.For(c.Request)
	devices.Healthy &= n.Free | c.Snapshot.terminating(n)
	return c.counts(n) && devices.CouldLink(c.Request)
}

// surges reports whether pods of another ReplicaSet of its Deployment run, and none is making way.
func (c *Cycle) surges() (old bool) {
	for _, n := range c.Snapshot.Nodes {
		for _, h := range n.fellows(c.Pod) {
			if h.Terminating && !c.Snapshot.Stuck(h.Pod) {
				return false
			}
			old = old || !h.Terminating && h.Owner != c.Pod.Owner
		}
	}
	return old
}

// fellows returns the holders that belong to the pod's workload.
func (n *Node) fellows(pod *Pod) []Holder {
	if !slices.Contains(n.workloads, pod.Workload) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.Holders), func(h Holder) bool { return h.Workload != pod.Workload })
}

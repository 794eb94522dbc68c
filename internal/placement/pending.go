package placement

import "time"

// Pending is a GPU pod that has no node yet, with what has been done for it so far.
type Pending struct {
	*Pod
	// Attempt is nil until kube-scheduler has asked this extender about the pod.
	Attempt    *Attempt
	Nomination Nomination
	// Unseen is true if kube-scheduler has asked about the pod, and the watch does not show it.
	Unseen bool
	// Inherited is true if an earlier extender refused the pod, for reasons that this one does not know.
	Inherited bool
	// WaitedForLinks is true if any of its attempts was [Attempt.Unlinked].
	WaitedForLinks bool
	// Preempting is true if kube-scheduler has been given victims since the last attempt.
	Preempting bool
	// Rounds counts the times that victims have gone for it. Immune are those that the API server kept.
	Rounds int
	Immune []PodID
	// EvictionFailed is when a round last came to nothing for another reason.
	EvictionFailed time.Time
}

// Attempt is the extender's answer to one of kube-scheduler's calls.
type Attempt struct {
	// Pod is as the call had it.
	Pod *Pod
	At  time.Time
	// Nodes are those that were asked about. They have passed kube-scheduler's own filters.
	Nodes []string
	// Verdicts has one for each node. It is nil if all were refused.
	Verdicts []*Verdict
	// Unlinked is true if all were refused, and one of them has the GPUs, but not linked.
	Unlinked bool
	// GroupNodes counts the nodes that the pod's group had.
	GroupNodes int
}

// Refused reports whether there was an attempt, and it found no node.
func (a *Attempt) Refused() bool { return a != nil && a.Verdicts == nil }

// Nomination ties a pending pod to the node where others are making room for it. The zero value is none.
type Nomination struct {
	Node  string
	Since time.Time
	// Until is when one of the extender's own lapses. It is zero for one of kube-scheduler's.
	Until time.Time
	// Evicting is true while the controller is at work on it.
	Evicting bool
}

// Nominate returns one of the extender's own, which lasts for [NominationLife] from now.
func Nominate(node string, since, now time.Time) Nomination {
	return Nomination{Node: node, Since: since, Until: now.Add(NominationLife)}
}

// Ours reports whether the extender chose the node.
func (n Nomination) Ours() bool { return !n.Until.IsZero() }

const (
	// NominationLife is how long a cleared set waits for its pod. It outlasts kube-scheduler's longest back-off.
	NominationLife = 30 * time.Second
	// victimsShow is how long after a nomination the watch may take to show its victims terminating.
	victimsShow = 5 * time.Second
)

func (s *Snapshot) recent(n Nomination) bool { return n.Evicting || s.Now.Sub(n.Since) < victimsShow }

// Clearing reports whether victims may be on their way out of a nominated node.
func (s *Snapshot) Clearing(n Nomination) bool {
	return n.Node != "" && (s.recent(n) || s.Node(n.Node).terminating() != 0)
}

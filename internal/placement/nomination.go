package placement

import (
	"time"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// NominationLife is how long a cleared set waits for its pod. It outlasts kube-scheduler's longest back-off.
	NominationLife = 30 * time.Second
	// victimsShow is how long after a nomination the watch may take to show its victims terminating.
	victimsShow = 5 * time.Second
	// stuckAfter is how long after its grace period a terminating pod is no longer expected to go.
	stuckAfter = 2 * time.Minute
)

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

func (s *Snapshot) recent(n Nomination) bool { return n.Evicting || s.Now.Sub(n.Since) < victimsShow }

// Clearing reports whether victims may be on their way out of a nominated node.
func (s *Snapshot) Clearing(n Nomination) bool {
	return n.Node != "" && (s.recent(n) || s.terminating(s.Node(n.Node)) != 0)
}

// Stuck reports whether a pod should long have gone.
func (s *Snapshot) Stuck(pod *Pod) bool { return pod.Terminating && s.Now.Sub(pod.GoneBy) > stuckAfter }

// terminating returns the GPUs that are about to come free.
func (s *Snapshot) terminating(n *Node) (gpus topology.Set) {
	for _, h := range n.Holders {
		if h.Terminating && !s.Stuck(h.Pod) {
			gpus |= h.GPUs
		}
	}
	return gpus
}

package placement

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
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

// VictimsFor says for what kind of set a pod's victims were chosen. It is empty if the pod has had none.
type VictimsFor string

// The kinds.
const (
	LinkedSet   VictimsFor = "linked"
	UnlinkedSet VictimsFor = "unlinked"
)

// HasUnlinkedVictims reports whether the pod has had victims, and they free no linked set for it. That may have been
// known when they were chosen, or another pod may have broken the set since.
func (c *Cycle) HasUnlinkedVictims(pod *Pending) bool {
	s := c.Snapshot
	if pod.VictimsFor != LinkedSet {
		return pod.VictimsFor == UnlinkedSet
	}
	justChosen := s.recent(pod.Nomination) || s.Now.Sub(pod.Preempting) < victimsShow
	return !justChosen && c.Fit(c.Prospect(s.Node(pod.Nomination.Node))).Tier != Linked
}

func (s *Snapshot) requiresLinks(r Request, n *Node) bool {
	r.DefaultPolicy = s.Policy
	policy, _ := r.PolicyOn(n.Policy)
	return policy == names.Require
}

// ClearedBy returns when the victims on a nominated node should have gone, and their pod have taken the GPUs.
func (s *Snapshot) ClearedBy(n Nomination) time.Time {
	last := n.Since.Add(victimsShow)
	for _, h := range s.Node(n.Node).Holders {
		if h.Terminating && h.GoneBy.After(last) {
			last = h.GoneBy
		}
	}
	return last.Add(handoverTime)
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

// nominations reserves, for each nominee, the best set among the free GPUs and those of terminating pods.
func (s *Snapshot) nominations(n *Node) (reservations []Reservation) {
	if n.Allocator == nil || len(n.Nominees) == 0 {
		return nil
	}
	left := n.Free | s.terminating(n)&n.Healthy
	for _, nominee := range n.Nominees {
		if n.Holder(nominee.ID).Basis == Assumed {
			continue
		}
		devices := n.For(nominee.Request)
		open := left & devices.Healthy
		for _, r := range n.Reservations {
			if r.blocks(nominee.Pod) {
				open &^= r.GPUs
			}
		}
		var gpus topology.Set
		choice, err := devices.Choose(open, nominee.Request)
		switch {
		case err == nil && (choice.Quality == topology.Linked || !devices.CouldLink(nominee.Request)):
			gpus = choice.GPUs
		case s.recent(nominee.Nomination):
			gpus = open // its victims are not terminating yet, so any free GPU may be part of its set
		case err == nil && nominee.VictimsFor != "" && !s.requiresLinks(nominee.Request, n):
			gpus = choice.GPUs
		default:
			continue // its set has been taken, and kube-scheduler may never clear the nomination
		}
		left &^= gpus
		reservations = append(reservations, Reservation{
			Owner: nominee.Pod, Reason: ReasonPreemption, Node: n.Name, GPUs: gpus, BlocksSamePriority: true,
			Since: nominee.Nomination.Since, Until: nominee.Nomination.Until,
		})
	}
	return reservations
}

package snapshot

import (
	"cmp"
	"slices"
	"time"
)

// Pending is a GPU pod that has no node yet, with what has been done for it so far.
type Pending struct {
	*Pod
	// Ours is true if its scheduler is one that calls this extender.
	Ours bool
	// Unseen is true if kube-scheduler has asked about the pod, and the watch does not show it.
	Unseen bool
	// Binding is true while it has a bind in flight.
	Binding bool
	Queued
	// Reported is what its status says of the queue.
	Reported Report

	// Attempt is nil until kube-scheduler has asked this extender about the pod.
	Attempt *Attempt
	// Inherited is true if an earlier extender refused the pod, for reasons that this one does not know.
	Inherited bool
	// WaitedForLinks is true if any of its attempts was [Attempt.Unlinked].
	WaitedForLinks bool

	Nomination Nomination
	// Preempting is when kube-scheduler was given victims. It is zero unless that was after the last attempt.
	Preempting time.Time
	// Victims are the pods that the extender has last evicted for it.
	Victims    []PodID
	VictimsFor VictimsFor
	// VictimsWithheld is true if kube-scheduler was last given no victims because the pod needed none.
	VictimsWithheld bool
	// Rounds counts the times that victims have gone for it. Immune are those that the API server kept.
	Rounds         int
	EvictionDenied []PodID
	// EvictionFailed is when a round last came to nothing for another reason.
	EvictionFailed time.Time

	// JobDeadline is the activeDeadlineSeconds of its Job, or zero. JobRead is when the Job was last read.
	JobDeadline time.Duration
	JobRead     time.Time
}

// Schedulable reports whether our scheduler tries to place the pod.
func (p *Pending) Schedulable() bool {
	return p.Ours && !p.Unseen && !p.Gated && !p.Terminating && p.Invalid == ""
}

// Waits reports whether the pod is a waiter: it has found no node, and is not being bound now.
func (p *Pending) Waits() bool { return p.Schedulable() && !p.Binding && !p.WaitingSince.IsZero() }

// CompareWaiters is the order of the queue: by priority, then members of gangs that have started, then by when
// they began to wait.
// A pod that does not wait comes after all of its priority that do.
func CompareWaiters(a, b *Pod) int {
	switch aIsNew, bIsNew := a.WaitingSince.IsZero(), b.WaitingSince.IsZero(); {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.GangStarted && !b.GangStarted:
		return -1
	case b.GangStarted && !a.GangStarted:
		return 1
	case aIsNew && !bIsNew:
		return 1
	case bIsNew && !aIsNew:
		return -1
	}
	return cmp.Or(a.WaitingSince.Compare(b.WaitingSince), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
}

// Queued is what one plan leaves to the next about a waiter.
type Queued struct {
	// Reservation is the one that its place in the queue gives it, if any.
	Reservation Reservation
	Wait        Wait
	// FallbackSet keeps from lower priorities the GPUs on which it could start without links.
	FallbackSet Reservation
	Expired     []ExpiredReservation
	// Planned is true once a plan has seen a member of a gang. It has then found whether the pod is beyond
	// the gang's size.
	Planned, BeyondMinCount bool
}

// Equal reports whether nothing differs.
func (q Queued) Equal(other Queued) bool {
	return q.Reservation == other.Reservation && slices.Equal(q.Expired, other.Expired) && q.Planned == other.Planned &&
		q.BeyondMinCount == other.BeyondMinCount && q.Wait == other.Wait && q.FallbackSet == other.FallbackSet
}

// Changes is all that one plan leaves to the next.
type Changes struct {
	// Pods has those that differ from the snapshot's. Gangs has all that need a decision.
	Pods  map[PodID]Queued
	Gangs map[GangID]Decision
}

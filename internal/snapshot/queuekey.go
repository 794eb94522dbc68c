package snapshot

import (
	"cmp"
	"time"
)

// QueueKey is a position in the queue. The members of a gang share one.
type QueueKey struct {
	Priority int32
	// Committed is true if others have already paid for the start: a gang's members are being bound or run, or victims
	// have been taken.
	Committed bool
	// WaitingSince is zero for a pod that has not been refused yet.
	WaitingSince time.Time
	// Created and ID break ties.
	Created time.Time
	ID      PodID
}

// Compare orders the queue: by priority, then the committed, then by when the wait began.
// A pod that does not wait comes after all of its priority that do.
func (k QueueKey) Compare(other QueueKey) int {
	switch {
	case k.Priority != other.Priority:
		return cmp.Compare(other.Priority, k.Priority)
	case k.Committed != other.Committed:
		return firstIf(k.Committed)
	case k.WaitingSince.IsZero() != other.WaitingSince.IsZero():
		return firstIf(other.WaitingSince.IsZero())
	}
	return cmp.Or(
		k.WaitingSince.Compare(other.WaitingSince), k.Created.Compare(other.Created), cmp.Compare(k.ID, other.ID))
}

func firstIf(isFirst bool) int {
	if isFirst {
		return -1
	}
	return 1
}

// QueueKey returns the position that the pod has by itself.
func (p *Pod) QueueKey() QueueKey {
	return QueueKey{Priority: p.Priority, WaitingSince: p.WaitingSince, Created: p.Started, ID: p.ID}
}

// QueueKeyOf returns the pod's position, which for a member of a gang is the gang's.
func (s *Snapshot) QueueKeyOf(pod *Pod) QueueKey {
	key := pod.QueueKey()
	pending := s.Pending.Get(pod.ID)
	if pending == nil {
		return key
	}
	gang := s.GangOf(pod)
	if gang == nil || pending.BeyondMinCount {
		key.Committed = pending.Nomination.Node != ""
		return key
	}
	key = cmp.Or(gang.Key, key)
	key.Committed = key.Committed || gang.IsCommittedTo(pod)
	return key
}

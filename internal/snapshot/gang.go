package snapshot

import (
	"slices"
	"time"
)

// GangID names a gang, uniquely in the cluster. A gang is pods that are of use only together.
type GangID string

// Membership is what a pod says of its gang.
type Membership struct {
	ID GangID
	// Size counts its pods, of which some may ask for no GPUs. It is 0 if only the Source says that.
	Size   int
	Source SizeSource
	// Declared is false if the gang is inferred from the kind of workload.
	Declared bool
	// AtOnce is true if its controller makes all its pods at once, unless something like a quota stops it.
	AtOnce bool
	// Within, if not empty, names the kind of [Area] that has to hold the whole gang.
	Within string
}

// SizeSource is an object that tells a gang's size.
type SizeSource struct {
	APIVersion, Resource, Namespace, Name string
	// Jobs counts the Jobs like this one that make up the gang.
	Jobs int
}

// Gang is one that has pods.
type Gang struct {
	// Membership has a Size of 1 if the pods turn out to be no gang.
	Membership
	// SizeRead is when the Source was last read.
	SizeRead time.Time
	// Placed are the members with GPUs that have a node, or a bind in flight. Started is when the first had.
	Placed  []Member
	Started time.Time
	// Others counts the members without GPUs, and Gone those that have ended or were deleted since it started.
	Others, Gone int
	Decision
}

// Member is a pod of a gang, and its node.
type Member struct {
	*Pod
	Node string
}

// Decision is what the last plan has for a gang.
type Decision struct {
	// ScheduleIndividually is true if its pods are placed one by one.
	ScheduleIndividually bool
	// Admitted is since when its pods may be bound. It is zero while they may not.
	Admitted time.Time
	Domain   TopologyDomain
	// Rooms are the turns of members that do not exist yet.
	Rooms []Reservation
}

// Equal compares the rooms by where they are.
func (d Decision) Equal(other Decision) bool {
	return d.ScheduleIndividually == other.ScheduleIndividually && d.Admitted.Equal(other.Admitted) && d.Domain == other.Domain &&
		slices.EqualFunc(d.Rooms, other.Rooms, func(a, b Reservation) bool {
			return a.Node == b.Node && a.GPUs == b.GPUs && a.Place == b.Place
		})
}

// GangOf returns nil for a pod that is placed by itself. Of a gang that the snapshot lacks, nothing is decided.
func (s *Snapshot) GangOf(pod *Pod) *Gang {
	if pod.Gang == nil {
		return nil
	}
	switch gang := s.Gangs[pod.Gang.ID]; {
	case gang == nil:
		return &Gang{Membership: *pod.Gang}
	case gang.Size != 1 && !gang.ScheduleIndividually:
		return gang
	}
	return nil
}

// GangPlace is where a gang stands in the queue. The zero value is for a pod that stands by itself.
type GangPlace struct {
	Priority int32
	Started  bool
	Since    time.Time
}

// Of returns a member as [CompareWaiters] is to see it.
func (p GangPlace) Of(pod *Pod) *Pod {
	if p == (GangPlace{}) {
		return pod
	}
	placed := *pod
	placed.Priority, placed.GangStarted, placed.WaitingSince = p.Priority, p.Started, p.Since
	return &placed
}

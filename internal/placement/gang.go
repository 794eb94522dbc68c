package placement

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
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
	// Loose is true if its pods are placed one by one.
	Loose bool
	// Admitted is since when its pods may be bound. It is zero while they may not.
	Admitted time.Time
	Area     Area
	// Rooms are the turns of members that do not exist yet.
	Rooms []Reservation
}

// Equal compares the rooms by where they are.
func (d Decision) Equal(other Decision) bool {
	return d.Loose == other.Loose && d.Admitted.Equal(other.Admitted) && d.Area == other.Area &&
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
	case gang.Size != 1 && !gang.Loose:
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

// Area is an NVLink domain, or what is below one switch. The zero value is the whole cluster.
type Area struct {
	level    int
	location Location
}

// AreaOf returns the area of a kind that the node is in. That is false if it is in none, or the kind is unknown.
func (s *Snapshot) AreaOf(n *Node, within string) (Area, bool) {
	level := 1 + slices.Index(s.Levels, within)
	if level == 0 && within != names.WithinDomain || n.Location.area(level) == (Location{}) {
		return Area{}, within == ""
	}
	return Area{level, n.Location.area(level)}, true
}

// Contains reports whether the node is in the area.
func (a Area) Contains(n *Node) bool { return a == Area{} || n.Location.area(a.level) == a.location }

// These give no figure, so that they do not change while the pod waits.
var (
	gangWaits = &Verdict{Unresolvable: true, Reason: "waiting until all pods of its gang can start (its annotation " +
		names.QueueAnnotation + " says more; to start by itself, set " + names.GroupSizeAnnotation + "=1)"}
	gangElsewhere = &Verdict{Unresolvable: true, Reason: "the place that its gang has for it is on another node"}
)

// join notes what the last plan has for a member of a gang.
func (c *Cycle) join(gang *Gang) {
	pending := c.Snapshot.Pending[c.Pod.ID]
	if pending == nil || !pending.Planned || gang.Admitted.IsZero() && gang.Placed == nil {
		c.waitsForGang = c.Pod.Invalid == ""
		return
	}
	c.area = gang.Area
	switch {
	case pending.Surplus:
		c.area = Area{}
	case pending.Reservation.Ready:
		c.seat = pending.Reservation
	}
}

// KeptBack returns the refusal of a node that the pod's gang, a move or a claim does not let it have now.
// It is nil if there is none.
func (c *Cycle) KeptBack(n *Node) *Verdict {
	switch {
	case c.places != nil && !slices.ContainsFunc(c.places, func(p Place) bool { return p.Node == n.Name }):
		return movedElsewhere
	case c.Pod.Gang == nil:
	case c.waitsForGang:
		return gangWaits
	case !c.area.Contains(n):
		return gangElsewhere
	}
	if c.Pod.LeftAlone.GPUs == 0 {
		return nil
	}
	return c.refusesLeftAlone(n)
}

// keepToSeat leaves a member only the node of its turn, unless that fails, or the pod has wishes of its own.
func (c *Cycle) keepToSeat(nodes []*Node, verdicts []*Verdict) {
	seat := slices.Index(nodes, c.Snapshot.Node(c.seat.Node))
	if seat < 0 || !verdicts[seat].Fits() || c.Pod.Unpacked && c.Pod.Group == "" {
		return
	}
	for i := range verdicts {
		if i != seat {
			verdicts[i] = gangElsewhere
		}
	}
}

package placement

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// These give no figure, so that they do not change while the pod waits.
var (
	gangWaits = &Verdict{Unresolvable: true, Reason: "waiting until all pods of its gang can start (its annotation " +
		names.QueueAnnotation + " says more; to start by itself, set " + names.GroupSizeAnnotation + "=1)"}
	gangElsewhere = &Verdict{Unresolvable: true, Reason: "the place that its gang has for it is on another node"}
)

// join notes what the last plan has for a member of a gang.
func (c *Cycle) join(gang *snapshot.Gang) {
	pending := c.Snapshot.Pending[c.Pod.ID]
	if pending == nil || !pending.Planned || gang.Admitted.IsZero() && gang.Placed == nil {
		c.waitsForGang = c.Pod.Invalid == ""
		return
	}
	c.area = gang.Domain
	switch {
	case pending.BeyondMinCount:
		c.area = snapshot.TopologyDomain{}
	case pending.Reservation.Ready:
		c.seat = pending.Reservation
	}
}

// PreFilter returns the refusal of a node that the pod's gang, a move or a claim does not let it have now.
// It is nil if there is none.
func (c *Cycle) PreFilter(n *snapshot.Node) *Verdict {
	switch {
	case c.places != nil && !slices.ContainsFunc(c.places, func(p snapshot.Assignment) bool { return p.Node == n.Name }):
		return movedElsewhere
	case c.Pod.Gang == nil:
	case c.waitsForGang:
		return gangWaits
	case !c.area.Contains(n):
		return gangElsewhere
	}
	if c.Pod.UnmanagedClaims.GPUs == 0 {
		return nil
	}
	return c.refusalOfUnmanaged(n)
}

// keepToSeat leaves a member only the node of its turn, unless that fails, or the pod has wishes of its own.
func (c *Cycle) keepToSeat(nodes []*snapshot.Node, verdicts []*Verdict) {
	seat := slices.Index(nodes, c.Snapshot.Node(c.seat.Node))
	if seat < 0 || !verdicts[seat].Fits() || c.Pod.SkipBinPacking && c.Pod.Group == "" {
		return
	}
	for i := range verdicts {
		if i != seat {
			verdicts[i] = gangElsewhere
		}
	}
}

var movedElsewhere = &Verdict{
	Unresolvable: true,
	Reason:       "it replaces a pod that was moved, and the place that is held for it is on another node",
}

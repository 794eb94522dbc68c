package cache

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// The table of reservations is kept by node. Plans, moves and leaving service pods all write to it through reserve.

// reserve replaces the picked reservations of a node with the given ones.
func (c *Cache) reserve(node string, replaces func(snapshot.Reservation) bool, next ...snapshot.Reservation) {
	var old []snapshot.Reservation
	if parts := c.nodes[node]; parts != nil {
		old = parts.reservations
	}
	next = append(slices.DeleteFunc(slices.Clone(old), replaces), next...)
	if !slices.EqualFunc(old, next, isSame) {
		c.edit(node).reservations = next
	}
}

// isSame ignores which version of its owner a reservation has, as long as that needs the same.
func isSame(a, b snapshot.Reservation) bool {
	sameOwner := a.Owner.ID == b.Owner.ID && a.Owner.Shape == b.Owner.Shape
	a.Owner = b.Owner
	return sameOwner && a == b
}

// release keeps a reservation's GPUs from the pods behind a waiter, until a plan has found who is next.
func (c *Cache) release(r snapshot.Reservation) { c.edit(r.Node).freed |= r.GPUs }

// releaseAll does that for the picked reservations of a node.
func (c *Cache) releaseAll(node string, picks func(snapshot.Reservation) bool) {
	for _, r := range c.edit(node).reservations {
		if picks(r) {
			c.release(r)
		}
	}
}

func ownedBy(id snapshot.PodID) func(snapshot.Reservation) bool {
	return func(r snapshot.Reservation) bool { return r.Owner.ID == id }
}

// reserveFor replaces a pending pod's reservations.
func (c *Cache) reserveFor(id snapshot.PodID, next []snapshot.Reservation) {
	for _, node := range c.reservedOn[id] {
		c.reserve(node, ownedBy(id))
	}
	delete(c.reservedOn, id)
	for _, r := range next {
		c.reserve(r.Node, ownedBy(id), r)
		c.reservedOn[id] = append(c.reservedOn[id], r.Node)
	}
}

// applyReservations replaces those of the last plan. One whose pod is being bound stays, since the bind can fail, and
// the reservation's time then goes on running.
func (c *Cache) applyReservations(planned *snapshot.Snapshot, reservations []snapshot.Reservation) {
	isBinding := func(id snapshot.PodID) bool {
		then := planned.Pending.Get(id)
		return len(c.binds[id]) > 0 || (then != nil && then.Binding)
	}
	byNode := map[string][]snapshot.Reservation{}
	for id, nodes := range c.reservedOn {
		for _, node := range nodes {
			byNode[node] = nil
		}
		if !isBinding(id) {
			delete(c.reservedOn, id)
		}
	}
	for _, r := range reservations {
		id := r.Owner.ID
		if hasGone := planned.Pending.Get(id) != nil && c.last.Pending.Get(id) == nil; hasGone || isBinding(id) {
			c.release(r)
			continue
		}
		byNode[r.Node] = append(byNode[r.Node], r)
		c.reservedOn[id] = append(c.reservedOn[id], r.Node)
	}
	isReplaced := func(r snapshot.Reservation) bool { return r.IsPlanned() && !isBinding(r.Owner.ID) }
	for node, next := range byNode {
		c.reserve(node, isReplaced, next...)
	}
}

// addReservations gives a node of the snapshot those that apply now, in the order of the queue.
func (c *Cache) addReservations(n *snapshot.Node, table []snapshot.Reservation) {
	isBinding := func(r snapshot.Reservation) bool { return len(c.binds[r.Owner.ID]) > 0 }
	n.Reservations = slices.DeleteFunc(slices.Clone(table), isBinding)
	for _, h := range n.Holders {
		if !h.Terminating {
			continue
		}
		if r := c.last.Handover(n, h, h.GoneBy); r.Exists() {
			n.Reservations = append(n.Reservations, r)
		}
	}
	slices.SortStableFunc(n.Reservations, func(a, b snapshot.Reservation) int { return a.Key.Compare(b.Key) })
}

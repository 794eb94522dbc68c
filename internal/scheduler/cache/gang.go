package cache

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// gangParts is all that is known of one gang.
type gangParts struct {
	snapshot.Gang
	// members leaves out terminating pods. most is how many it has had at once since it started.
	members map[snapshot.PodID]snapshot.Member
	most    int
}

func (c *Cache) editGang(of snapshot.Membership) *gangParts {
	if c.gangs[of.ID] == nil {
		c.gangs[of.ID] = &gangParts{
			Gang: snapshot.Gang{Membership: of}, members: map[snapshot.PodID]snapshot.Member{},
		}
	}
	c.staleGangs[of.ID], c.last.Pending = true, nil // who is first can depend on it
	return c.gangs[of.ID]
}

// setMember notes a pod's gang, and its node if it has one.
func (c *Cache) setMember(pod *snapshot.Pod, node string) {
	old := c.memberOf[pod.ID]
	if old != nil && (pod.Gang == nil || pod.Gang.ID != old.ID || pod.Terminating) {
		c.removeMember(pod.ID)
	}
	if pod.Gang == nil || pod.Terminating {
		return
	}
	g := c.editGang(*pod.Gang)
	if node != "" && pod.GPUs > 0 && g.Started.IsZero() {
		if g.Started = time.Now(); old == nil {
			g.Started = pod.Started // it was bound before this extender's time
		}
	}
	// The latest word counts, so that a wrong annotation can be corrected.
	if pod.GPUs > 0 {
		g.Size, g.Within = cmp.Or(pod.Gang.Size, g.Size), pod.Gang.Within
	}
	g.members[pod.ID], c.memberOf[pod.ID] = snapshot.Member{Pod: pod, Node: node}, g
	g.most = max(g.most, len(g.members))
}

func (c *Cache) removeMember(pod snapshot.PodID) {
	if g := c.memberOf[pod]; g != nil {
		delete(c.editGang(g.Membership).members, pod)
		delete(c.memberOf, pod)
	}
}

// SetGangSize notes what a gang's source says now.
func (c *Cache) SetGangSize(of snapshot.Membership, size int) {
	defer c.change()()
	g := c.editGang(of)
	g.Size, g.SizeRead = size, time.Now()
}

// recallGangSize takes it from a member's record, until the source has been read.
func (c *Cache) recallGangSize(p *Pod) {
	if of := p.pod.Gang; of != nil && of.Size == 0 {
		if g := c.editGang(*of); g.SizeRead.IsZero() {
			g.Size = cmp.Or(min(p.record().GangSize, names.MaxGangSize), g.Size)
		}
	}
}

// buildGangs makes the stale ones anew. One without pods is kept only while its first may be on its way.
func (c *Cache) buildGangs() {
	c.last.Gangs = maps.Clone(c.last.Gangs)
	for id := range c.staleGangs {
		g := c.gangs[id]
		gang := g.Gang
		for _, member := range g.members {
			if member.GPUs == 0 {
				gang.Others++
			} else if member.Node != "" {
				gang.Placed = append(gang.Placed, member)
			}
		}
		slices.SortFunc(gang.Placed, func(a, b snapshot.Member) int { return cmp.Compare(a.ID, b.ID) })
		if gang.Placed == nil {
			g.Started, gang.Started, g.most = time.Time{}, time.Time{}, len(g.members)
		}
		gang.Gone = g.most - len(g.members)
		if c.last.Gangs[id] = &gang; len(g.members) == 0 && time.Since(g.SizeRead) > time.Minute {
			c.decide(g, snapshot.Decision{})
			delete(c.last.Gangs, id)
			delete(c.gangs, id)
		}
	}
	clear(c.staleGangs)
}

// applyGangs takes over a plan's decisions. It has none for a gang that needs nothing.
func (c *Cache) applyGangs(decisions map[snapshot.GangID]snapshot.Decision) {
	for id, g := range c.gangs {
		if len(g.members) == 0 || !decisions[id].Equal(g.Decision) {
			c.decide(c.editGang(g.Membership), decisions[id])
		}
	}
}

func (c *Cache) decide(g *gangParts, next snapshot.Decision) {
	for _, old := range g.Rooms {
		n := c.edit(old.Node)
		n.rooms = slices.DeleteFunc(n.rooms, func(room snapshot.Reservation) bool { return room == old })
	}
	for _, room := range next.Rooms {
		n := c.edit(room.Node)
		n.rooms = append(n.rooms, room)
	}
	g.Decision = next
}

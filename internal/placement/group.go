package placement

import (
	"slices"
	"unique"
)

// MaxLevels is the most levels of switches that admins can name.
const MaxLevels = 4

// Location is where a node stands in the network. What is unknown is empty.
type Location struct {
	// Domain is its multi-node NVLink domain.
	Domain string
	// Switches are those above it, the nearest first.
	Switches [MaxLevels]string
}

// A group can share a node, or an area: a domain, or what is below a switch of some level.
const areas = 1 + MaxLevels

// area identifies the nth area around a location. It is zero if that is unknown. A switch is known by
// its own name and those above it, since names need only differ below one parent.
func (l Location) area(n int) (area Location) {
	if n == 0 {
		area.Domain = l.Domain
	} else if l.Switches[n-1] != "" {
		copy(area.Switches[n-1:], l.Switches[n-1:])
	}
	return area
}

// group is where the other members of a pod's group are. Terminating pods are no members.
type group struct {
	nodes map[*Node]bool
	areas map[Location]bool
	// waiting counts the members that have no node yet, the pod among them.
	waiting int
	// claimed counts, in pods of this one's size, the waiting members of other groups that have begun at a location.
	claimed map[unique.Handle[Location]]int
}

// group returns the zero value for a pod that is in none.
func (c *Cycle) group() group {
	if c.Pod.Group == "" {
		return group{}
	}
	g := group{map[*Node]bool{}, map[Location]bool{}, 1, map[unique.Handle[Location]]int{}}
	isMember := func(p *Pod) bool { return p.Group != "" && p.ID != c.Pod.ID && !p.Terminating }
	firstNode := map[GroupID]*Node{}
	for _, n := range c.Snapshot.Nodes {
		if !n.hasGroups {
			continue
		}
		for _, h := range n.Holders {
			switch {
			case !isMember(h.Pod):
			case h.Group == c.Pod.Group:
				g.add(n)
			case firstNode[h.Group] == nil:
				firstNode[h.Group] = n
			}
		}
	}
	wanted := map[GroupID]int{}
	for _, p := range c.Snapshot.Pending {
		switch {
		case !isMember(p.Pod) || p.Unseen || p.Binding:
		case p.Group == c.Pod.Group:
			g.waiting++
		case !p.schedulable() || p.Waits() && !p.Reservation.Ready: // it may never come for the room
		case firstNode[p.Group] != nil:
			wanted[p.Group] += p.GPUs
		}
	}
	for other, gpus := range wanted {
		g.claimed[firstNode[other].location] += (gpus + c.Pod.GPUs - 1) / c.Pod.GPUs
	}
	return g
}

func (g group) add(n *Node) {
	g.nodes[n] = true
	for level := range areas {
		g.areas[n.Location.area(level)] = true
	}
	delete(g.areas, Location{})
}

// distance is 0 for a member's node, 1 for its domain, 2 for its leaf, and so on.
func (g group) distance(n *Node) int {
	if g.nodes[n] {
		return 0
	}
	for level := range areas {
		if g.areas[n.Location.area(level)] {
			return 1 + level
		}
	}
	return 1 + areas
}

// groupScore is how good a node is for a pod's group. Its numbers are compared in order, and the lower is better.
type groupScore [1 + areas + 1 + 3]int32

func (s *groupScore) compare(other *groupScore) int {
	if s == other {
		return 0
	}
	return slices.Compare(s[:], other[:])
}

// scores rates the nodes of the best tier; the others get nil.
func (g group) scores(nodes []*Node, verdicts []*Verdict) []*groupScore {
	best := Split
	for _, v := range verdicts {
		best = max(best, v.Tier)
	}
	roomAt := map[unique.Handle[Location]]int{}
	for i, v := range verdicts {
		if v.Tier == best {
			roomAt[nodes[i].location] += v.Room
		}
	}
	for location, pods := range g.claimed {
		roomAt[location] -= pods
	}
	roomIn := map[Location]int{}
	for location, room := range roomAt {
		for level := range areas {
			roomIn[location.Value().area(level)] += room
		}
	}
	delete(roomIn, Location{})

	type kind struct {
		location  unique.Handle[Location]
		room      int32
		hasMember bool
	}
	scores, known := make([]*groupScore, len(nodes)), map[kind]*groupScore{}
	for i, v := range verdicts {
		if v.Tier != best {
			continue
		}
		k := kind{nodes[i].location, int32(v.Room), g.nodes[nodes[i]]}
		if scores[i] = known[k]; scores[i] == nil {
			scores[i] = g.score(nodes[i], v.Room, roomIn)
			known[k] = scores[i]
		}
	}
	return scores
}

// score starts with the distance to the nearest member. Then comes how many waiting members could follow, from the
// widest area down to the node. For the first member, whose fellows may not all exist yet, the most room in its
// domain or under its leaf then decides.
func (g group) score(n *Node, onNode int, roomIn map[Location]int) *groupScore {
	score, room := &groupScore{int32(g.distance(n))}, onNode
	for level := range areas + 1 {
		if level > 0 {
			room = max(room, roomIn[n.Location.area(level-1)])
		}
		score[1+areas-level] = -int32(min(room, g.waiting))
	}
	if len(g.nodes) == 0 {
		inDomain, underLeaf := max(roomIn[n.Location.area(0)], 0), roomIn[n.Location.area(1)]
		copy(score[2+areas:], []int32{-int32(max(inDomain, underLeaf, onNode)), -int32(inDomain), -int32(onNode)})
	}
	return score
}

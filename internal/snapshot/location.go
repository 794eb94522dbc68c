package snapshot

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/names"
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
const DomainLevels = 1 + MaxLevels

// At identifies the nth area around a location. It is zero if that is unknown. A switch is known by
// its own name and those above it, since names need only differ below one parent.
func (l Location) At(n int) (At Location) {
	if n == 0 {
		At.Domain = l.Domain
	} else if l.Switches[n-1] != "" {
		copy(At.Switches[n-1:], l.Switches[n-1:])
	}
	return At
}

// TopologyDomain is an NVLink domain, or what is below one switch. The zero value is the whole cluster.
type TopologyDomain struct {
	level    int
	location Location
}

// DomainOf returns the area of a kind that the node is in. That is false if it is in none, or the kind is unknown.
func (s *Snapshot) DomainOf(n *Node, within string) (TopologyDomain, bool) {
	level := 1 + slices.Index(s.Levels, within)
	if level == 0 && within != names.WithinDomain || n.Location.At(level) == (Location{}) {
		return TopologyDomain{}, within == ""
	}
	return TopologyDomain{level, n.Location.At(level)}, true
}

// Contains reports whether the node is in the area.
func (a TopologyDomain) Contains(n *Node) bool {
	return a == TopologyDomain{} || n.Location.At(a.level) == a.location
}

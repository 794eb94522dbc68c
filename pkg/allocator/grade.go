package allocator

import (
	"cmp"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// grade is a set's rank under the rules for quality, model and NICs. Apart from quality,
// each field is a penalty, and is zero for the qualities that it does not concern.
type grade struct {
	quality topology.Quality

	noRing, longestHops, totalHops int // connected sets
	worstPCIe, unlinkedPairs       int // split sets

	mixedModels, nicCost int
}

// compare returns a negative number if g is the better grade.
func (g grade) compare(other grade) int {
	return cmp.Or(
		cmp.Compare(other.quality, g.quality),
		g.noRing-other.noRing,
		g.longestHops-other.longestHops,
		g.totalHops-other.totalHops,
		g.worstPCIe-other.worstPCIe,
		g.unlinkedPairs-other.unlinkedPairs,
		g.mixedModels-other.mixedModels,
		g.nicCost-other.nicCost,
	)
}

func (s *search) grade(set topology.Set) grade {
	g := grade{quality: s.t.Quality(set)}
	model := s.t.GPU(set.First()).Model
	for i := range set.All() {
		if s.t.GPU(i).Model != model {
			g.mixedModels = 1
		}
		switch g.quality {
		case topology.Connected:
			longest, total := s.hops(i, set)
			g.longestHops, g.totalHops = max(g.longestHops, longest), g.totalHops+total
		case topology.Split:
			g.worstPCIe = max(g.worstPCIe, s.farthest(i, set))
			g.unlinkedPairs += (set.Without(i) &^ s.t.Peers(i)).Len()
		case topology.Linked:
		}
	}
	if g.quality == topology.Connected && !s.hasRing(set) {
		g.noRing = 1
	}
	if len(s.ports) > 0 {
		_, g.nicCost = topology.Nearest(set, s.ports)
	}
	return g
}

// farthest returns the distance of the worst path from GPU i to a GPU of set.
func (s *search) farthest(i int, set topology.Set) int {
	distance := 0
	for j := range (set &^ s.t.Peers(i)).All() {
		distance = max(distance, s.t.Link(i, j).Kind.Distance())
	}
	return distance
}

// hops returns the greatest and the summed number of NVLink hops from a GPU to the others of a connected set.
func (s *search) hops(from int, set topology.Set) (longest, total int) {
	for reached := topology.SetOf(from); reached != set; longest++ {
		total += (set &^ reached).Len()
		for i := range reached.All() {
			reached |= s.t.Peers(i) & set
		}
	}
	return longest, total
}

// ringKey is a path from home that stands at a GPU and has yet to visit the rest.
type ringKey struct {
	rest     topology.Set
	home, at uint8
}

// hasRing reports whether a closed NVLink path visits each GPU of set once.
func (s *search) hasRing(set topology.Set) bool {
	for i := range set.All() {
		if (s.t.Peers(i) & set).Len() < 2 {
			return false
		}
	}
	s.refill()
	home := set.First()
	return s.closesRing(home, home, set.Without(home))
}

func (s *search) closesRing(home, at int, rest topology.Set) bool {
	if rest == 0 {
		return s.t.Peers(at).Has(home)
	}
	key := ringKey{rest, uint8(home), uint8(at)}
	if _, dead := s.deadEnds[key]; dead || s.t.Peers(home)&rest == 0 || !s.spend() {
		return false
	}
	for next := range (s.t.Peers(at) & rest).All() {
		if s.closesRing(home, next, rest.Without(next)) {
			return true
		}
	}
	s.deadEnds[key] = struct{}{}
	return false
}

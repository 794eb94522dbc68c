package allocator

import (
	"slices"
	"sync/atomic"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// tableLimit is the most GPUs for which every set is ranked in advance.
	tableLimit = 8
	tableSets  = 1 << tableLimit
)

// table answers for a small node by looking up, not by searching.
type table struct {
	// bySize holds the sets of each size: the best grade first, then the widest, then the lowest.
	bySize [tableLimit + 1][]rankedSet
	worths [tableSets]int
	// answers holds the place in bySize of the answer for each size and free set, plus one.
	answers [tableLimit + 1][tableSets]atomic.Uint32
}

type rankedSet struct {
	gpus    topology.Set
	quality topology.Quality
	// grade rises whenever the grade gets worse.
	grade int
}

// newTable takes a search over all of a node's GPUs.
func newTable(s *search) *table {
	tab := &table{}
	var bySize [tableLimit + 1][]candidate
	for set := topology.Set(1); set <= s.Free; set++ {
		tab.worths[set] = s.worth(set)
		bySize[set.Len()] = append(bySize[set.Len()], candidate{gpus: set, grade: s.grade(set), width: s.width(set)})
	}
	for size, sets := range bySize {
		slices.SortFunc(sets, candidate.compare)
		grade := 0
		for i, c := range sets {
			if i > 0 && c.grade != sets[i-1].grade {
				grade++
			}
			tab.bySize[size] = append(tab.bySize[size], rankedSet{c.gpus, c.grade.quality, grade})
		}
	}
	return tab
}

// choose needs a request that can be met.
func (tab *table) choose(r Request) Choice {
	sets, answer := tab.bySize[r.Size], &tab.answers[r.Size][r.Free]
	best := int(answer.Load()) - 1
	if r.MustInclude != 0 {
		best = tab.scan(sets, r)
	} else if best < 0 {
		best = tab.scan(sets, r)
		answer.Store(uint32(best + 1))
	}
	set := sets[best]
	return Choice{GPUs: set.gpus, Quality: set.quality, Loss: tab.worths[r.Free] - tab.worths[r.Free&^set.gpus]}
}

func (tab *table) scan(sets []rankedSet, r Request) int {
	best, mostLeft := -1, -1
	for i, set := range sets {
		if best >= 0 && set.grade != sets[best].grade {
			break
		}
		left := tab.worths[r.Free&^set.gpus]
		if left > mostLeft && r.Free.Contains(set.gpus) && set.gpus.Contains(r.MustInclude) {
			best, mostLeft = i, left
		}
	}
	return best
}

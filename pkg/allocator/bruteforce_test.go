package allocator_test

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// reference reads the rules as literally as it can, on lists of indexes. It shares no logic with
// the allocator, and asks the topology only for single links and GPUs.
type reference struct {
	node *topology.Topology
	// usable holds, for sizes 2, 4 and 8, how many GPUs of each free set fit in disjoint linked sets.
	usable [3][]int
}

func newReference(node *topology.Topology) *reference {
	r := &reference{node: node}
	sets := topology.Set(1) << node.Len()
	for k, size := range []int{2, 4, 8} {
		var linked []topology.Set
		for set := range sets {
			if set.Len() == size && r.unlinkedPairs(set.Indexes()) == nil {
				linked = append(linked, set)
			}
		}
		r.usable[k] = make([]int, sets)
		for _, set := range linked {
			others := (sets - 1) &^ set
			for rest := others; ; rest = (rest - 1) & others {
				r.usable[k][rest|set] = max(r.usable[k][rest|set], r.usable[k][rest]+size)
				if rest == 0 {
					break
				}
			}
		}
	}
	return r
}

func (r *reference) worth(free topology.Set) int {
	worth := r.usable[0][free] + r.usable[1][free] + r.usable[2][free]
	for _, usable := range r.usable[:2] {
		if usable[r.node.All()] > 0 {
			worth += free.Len()
		}
	}
	if free.Len() == r.node.Len() {
		worth += 16
	}
	return worth
}

func (r *reference) nvlink(i, j int) bool { return r.node.Link(i, j).Kind == topology.NVLink }

func pairs(gpus []int) (all [][2]int) {
	for k, i := range gpus {
		for _, j := range gpus[k+1:] {
			all = append(all, [2]int{i, j})
		}
	}
	return all
}

func (r *reference) unlinkedPairs(gpus []int) (unlinked [][2]int) {
	for _, p := range pairs(gpus) {
		if !r.nvlink(p[0], p[1]) {
			unlinked = append(unlinked, p)
		}
	}
	return unlinked
}

const unreachable = 1000

// hops returns the length of the shortest NVLink path inside gpus for each pair, by Floyd-Warshall.
func (r *reference) hops(gpus []int) (lengths []int) {
	var d [16][16]int
	for _, p := range pairs(gpus) {
		d[p[0]][p[1]], d[p[1]][p[0]] = unreachable, unreachable
		if r.nvlink(p[0], p[1]) {
			d[p[0]][p[1]], d[p[1]][p[0]] = 1, 1
		}
	}
	for _, via := range gpus {
		for _, i := range gpus {
			for _, j := range gpus {
				d[i][j] = min(d[i][j], d[i][via]+d[via][j])
			}
		}
	}
	for _, p := range pairs(gpus) {
		lengths = append(lengths, d[p[0]][p[1]])
	}
	return lengths
}

// ring fills a table of the GPUs at which a path from the first one through each subset can end.
func (r *reference) ring(gpus []int) bool {
	ends := make([][]int, 1<<len(gpus))
	ends[1] = []int{gpus[0]}
	for visited := 1; visited < len(ends); visited += 2 {
		for k, next := range gpus {
			leadsOn := func(end int) bool { return r.nvlink(end, next) }
			if visited&(1<<k) == 0 && slices.ContainsFunc(ends[visited], leadsOn) {
				ends[visited|1<<k] = append(ends[visited|1<<k], next)
			}
		}
	}
	return slices.ContainsFunc(ends[len(ends)-1], func(end int) bool { return r.nvlink(end, gpus[0]) })
}

func penalty(bad bool) int {
	if bad {
		return 1
	}
	return 0
}

// firstRule returns the set's quality, and a key that is lower for a better set.
func (r *reference) firstRule(gpus []int) (topology.Quality, []int) {
	unlinked := r.unlinkedPairs(gpus)
	if len(unlinked) == 0 {
		return topology.Linked, []int{0}
	}
	if hops := r.hops(gpus); slices.Max(hops) < unreachable {
		total := 0
		for _, h := range hops {
			total += h
		}
		return topology.Connected, []int{1, penalty(!r.ring(gpus)), slices.Max(hops), total}
	}
	worst := 0
	for _, p := range unlinked {
		worst = max(worst, slices.Index(levels, r.node.Link(p[0], p[1]).Kind))
	}
	return topology.Split, []int{2, worst, -(len(pairs(gpus)) - len(unlinked))}
}

func (r *reference) bottleneck(gpus []int) int {
	var widths []int
	for _, p := range pairs(gpus) {
		if r.nvlink(p[0], p[1]) {
			speed := min(r.node.GPU(p[0]).LinkSpeed, r.node.GPU(p[1]).LinkSpeed)
			widths = append(widths, r.node.Link(p[0], p[1]).Count*max(int(speed), 1))
		}
	}
	if len(widths) == 0 {
		return 0
	}
	return slices.Min(widths)
}

func (r *reference) choose(request allocator.Request) (best allocator.Choice) {
	free := request.Free | request.MustInclude
	var bestKey []int
	for set := range topology.Set(1) << r.node.Len() {
		if set.Len() != request.Size || set&^free != 0 || request.MustInclude&^set != 0 {
			continue
		}
		gpus := set.Indexes()
		quality, key := r.firstRule(gpus)
		mixed := slices.ContainsFunc(gpus, func(i int) bool { return r.node.GPU(i).Model != r.node.GPU(gpus[0]).Model })
		loss := r.worth(free) - r.worth(free&^set)
		key = append(append(key, penalty(mixed), loss, -r.bottleneck(gpus)), gpus...)
		if bestKey == nil || slices.Compare(key, bestKey) < 0 {
			best, bestKey = allocator.Choice{GPUs: set, Quality: quality, Loss: loss}, key
		}
	}
	return best
}

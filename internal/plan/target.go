package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// A pod that has run for long tends to run on. It is expected to take as long again, and leastLeft more.
const leastLeft = 10 * time.Minute

// target is a set that could drain.
type target struct {
	node int
	// gpus are part of region, which is an island or a whole node.
	gpus, region topology.Set
	// busy counts its GPUs whose holders are not terminating, and left adds up how long those should still run.
	busy int
	left time.Duration
}

func (t target) compare(other target) int {
	if t.left != other.left {
		return cmp.Compare(t.left, other.left)
	}
	return cmp.Or(t.busy-other.busy, t.node-other.node, cmp.Compare(t.gpus, other.gpus))
}

func (q *queue) targetsOf(l *like) []target {
	if !l.searched {
		l.targets, l.searched = q.targets(l.cycle), true
	}
	return l.targets
}

// targets has the nearest set of each island or, for a pod that takes any GPUs, of each node.
func (q *queue) targets(c *placement.Cycle) (targets []target) {
	islands := map[*topology.Topology][]topology.Set{}
	for i, n := range q.Nodes {
		if n.Allocator == nil || n.Fault != "" {
			continue
		}
		devices, regions := n.For(c.Request), []topology.Set{n.Healthy}
		if shape := n.Allocator.Topology(); placement.LinkedOnly(devices, c.Request) {
			if regions = islands[shape]; regions == nil {
				regions = shape.Islands()
				islands[shape] = regions
			}
		}
		for _, region := range devices.Groups.Split(regions) {
			if t, ok := q.aim(i, region&devices.Healthy&^c.ReservedForOthers(n), c.Pod.GPUs); ok {
				targets = append(targets, t)
			}
		}
	}
	slices.SortFunc(targets, target.compare)
	return targets
}

// aim picks so many GPUs of a region: the free ones, then those of terminating pods, then those of the youngest.
func (q *queue) aim(node int, region topology.Set, size int) (t target, ok bool) {
	n := q.Nodes[node]
	if region &= n.Healthy; region.Len() < size {
		return t, false
	}
	t.node, t.region = node, region
	take := func(gpus topology.Set) (taken int) {
		for gpus &= region &^ t.gpus; gpus != 0 && t.gpus.Len() < size; taken++ {
			t.gpus, gpus = t.gpus.With(gpus.First()), gpus.Without(gpus.First())
		}
		return taken
	}
	take(n.Free)
	for i := range n.Holders {
		if h := &n.Holders[i]; h.Terminating && !q.Stuck(h.Pod) {
			take(h.GPUs)
		}
	}
	for i := range n.Holders {
		if h := &n.Holders[i]; !h.Terminating && !h.Service && (h.Gang == nil || !q.stalled[h.Gang.ID]) {
			if taken := take(h.GPUs); taken > 0 {
				t.busy, t.left = t.busy+taken, t.left+leastLeft+q.Now.Sub(h.Started)
			}
		}
	}
	return t, t.gpus.Len() == size
}

package simulate

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ours decides as the extender does. Where kube-scheduler's own scores would decide, it takes the lowest node.
type ours struct {
	*replay
	settings placement.Settings
	leafSize int
	// views holds each node as it was last looked at.
	views []*placement.Node
	// cycles has one for each size, before and after its max-wait. Pods that are in no group are all alike otherwise.
	cycles [MaxPodSize + 1][2]*placement.Cycle

	// The candidates of the last decision are kept for their memory.
	indexes    []int
	candidates []*placement.Node
}

func newOurs(r *replay, options Options) *ours {
	o := &ours{replay: r, leafSize: options.LeafSize}
	o.settings = placement.Settings{Policy: names.Policy(options.Strategy), LossWeight: placement.FullLossWeight}
	for i, s := range r.of {
		// Names of one length sort as their numbers do.
		n := placement.Node{Name: fmt.Sprintf("%09d", i), Devices: s.Devices, Capacity: s.Healthy.Len()}
		if o.leafSize > 0 {
			n.Location.Switches[0] = strconv.Itoa(i / o.leafSize)
		}
		o.views = append(o.views, placement.NewNode(n))
	}
	empty := &placement.Snapshot{Settings: o.settings, Nodes: slices.Clone(o.views)}
	for size := 1; size <= MaxPodSize; size++ {
		o.cycles[size] = [2]*placement.Cycle{empty.Cycle(newPod(size, false)), empty.Cycle(newPod(size, true))}
	}
	return o
}

func newPod(size int, expired bool) *placement.Pod {
	return &placement.Pod{Request: placement.Request{GPUs: size}, MaxWait: names.MaxWait{IsSet: expired}}
}

func (o *ours) view(node int) *placement.Node {
	if free := o.of[node].Free; o.views[node].Free != free {
		changed := *o.views[node]
		changed.Free = free
		o.views[node] = placement.NewNode(changed)
	}
	return o.views[node]
}

func (o *ours) place(pod, size int, expired bool) (node int, gpus topology.Set) {
	if o.leafSize > 0 && pod != anyPod && o.pods[pod].Members > 1 {
		cycle := o.groupCycle(pod, expired)
		return best(cycle, cycle.Snapshot.Nodes)
	}
	o.indexes, o.candidates = o.indexes[:0], o.candidates[:0]
	for _, s := range o.inUse {
		if s.Free.Len() >= size {
			lowest := s.member(0)
			o.indexes, o.candidates = append(o.indexes, lowest), append(o.candidates, o.view(lowest))
		}
	}
	cycle := o.cycles[size][0]
	if expired {
		cycle = o.cycles[size][1]
	}
	if node, gpus = best(cycle, o.candidates); gpus != 0 {
		node = o.indexes[node]
	}
	return node, gpus
}

func best(cycle *placement.Cycle, nodes []*placement.Node) (i int, gpus topology.Set) {
	verdicts := cycle.Filter(nodes)
	if i = cycle.Best(nodes, verdicts); i < 0 {
		return 0, 0
	}
	return i, verdicts[i].Choice.GPUs
}

// groupCycle takes a snapshot that has the other pods of a job, as far as they run or wait now.
func (o *ours) groupCycle(pod int, expired bool) *placement.Cycle {
	s := &placement.Snapshot{Settings: o.settings, Pending: map[placement.PodID]*placement.Pending{}}
	for node := range o.of {
		s.Nodes = append(s.Nodes, o.view(node))
	}
	member := func(i int) *placement.Pod {
		p := newPod(o.pods[i].GPUs, expired)
		p.ID, p.Group = placement.PodID(strconv.Itoa(i)), "job"
		return p
	}
	first := pod
	for first > 0 && o.pods[first-1].Group == o.pods[pod].Group {
		first--
	}
	for i := first; i < first+o.pods[pod].Members; i++ {
		switch p, outcome := member(i), o.outcomes[i]; {
		case outcome.GPUs == 0:
			s.Pending[p.ID] = &placement.Pending{Pod: p}
		case outcome.Ended(o.pods[i]) > o.now:
			n := *s.Nodes[outcome.Node]
			n.Holders = append(n.Holders, placement.Holder{Pod: p, GPUs: outcome.GPUs})
			s.Nodes[outcome.Node] = placement.NewNode(n)
		}
	}
	return s.Cycle(member(pod))
}

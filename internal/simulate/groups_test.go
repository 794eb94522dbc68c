package simulate

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// checkedGroups has each member of a group placed a second time, as the extender would with all nodes and fellows.
type checkedGroups struct {
	*ours
	t       *testing.T
	checked *int
}

func (c checkedGroups) place(pod, size int) (node int, gpus topology.Set) {
	node, gpus = c.ours.place(pod, size)
	if pod == anyPod || !c.grouped(pod) {
		return node, gpus
	}
	s := c.snapshot()
	s.Nodes = slices.Clone(s.Nodes)
	member := func(i int) *snapshot.Pod {
		p := c.pod(i)
		p.Group = "job"
		return p
	}
	for i, outcome := range c.outcomes {
		switch p := member(i); {
		case c.pods[i].Group != c.pods[pod].Group:
		case outcome.GPUs == 0:
			s.Pending = s.Pending.With(p.ID, &snapshot.Pending{Pod: p})
		case outcome.Ended > c.now:
			n := *s.Nodes[outcome.Node]
			n.Holders = append(slices.Clone(n.Holders), snapshot.Holder{Pod: p, GPUs: outcome.GPUs})
			s.Nodes[outcome.Node] = snapshot.NewNode(n)
		}
	}
	cycle := placement.NewCycle(s, member(pod))
	verdicts := cycle.Answer(s.Nodes)
	want := offerOf(s.Nodes, verdicts, cycle.Best(s.Nodes, verdicts))
	if node != want.node || gpus != want.gpus {
		c.t.Errorf("pod %d gets the GPUs %v of node %d, want %+v", pod, gpus, node, want)
	}
	*c.checked++
	return node, gpus
}

func TestAMemberGoesWhereTheExtenderWouldPutIt(t *testing.T) {
	checked := 0
	for seed := range 8 {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		var jobs []joblog.Job
		for i := range 30 {
			parts := 1 + random.IntN(8)
			size := []int{1, 2, 3, 4, 8}[random.IntN(5)]
			jobs = append(jobs, spread(job(10*i, 1+random.IntN(150), parts*size), parts))
		}
		options := Options{Strategy: "prefer", LeafSize: 1 + seed, HoldAfter: names.Delay{Off: seed%2 == 0}}
		r := newReplay(fleetOf(4, mixed...), podsOf(t, jobs), options)
		r.placer = checkedGroups{r.placer.(*ours), t, &checked}
		r.run(options)
	}
	if checked < 500 {
		t.Errorf("only %d places were checked", checked)
	}
}

package bench

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// backlogShape is a kind of queue that could make a plan's time grow faster than the cluster.
type backlogShape struct {
	// open is false if one GPU of each island is busy.
	open bool
	gpus int
	// options makes the ith of so many waiters.
	options func(i, waiters int) []lab.PodOption
}

func ownMemory(i int) lab.PodOption {
	return func(pod *corev1.Pod) {
		amount := resource.NewQuantity(int64(1+i)<<20, resource.BinarySI)
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: *amount}
	}
}

func inGangOf(size, i int) lab.PodOption { return lab.InGang(fmt.Sprint("gang-", i/size), size) }

func nodeName(i int) string { return fmt.Sprintf("node-%04d", i) }

var backlogShapes = map[string]backlogShape{
	"alike":      {false, 4, func(int, int) []lab.PodOption { return nil }},
	"own-memory": {false, 4, func(i, _ int) []lab.PodOption { return []lab.PodOption{ownMemory(i)} }},
	"gangs":      {false, 4, func(i, _ int) []lab.PodOption { return []lab.PodOption{inGangOf(4, i)} }},
	"gangs-apart": {false, 4, func(i, _ int) []lab.PodOption {
		return []lab.PodOption{inGangOf(4, i), lab.Apart(fmt.Sprint("gang-", i/4))}
	}},
	"gangs-open": {true, 4, func(i, _ int) []lab.PodOption { return []lab.PodOption{inGangOf(4, i)} }},
	"one-gang":   {true, 4, func(i, all int) []lab.PodOption { return []lab.PodOption{inGangOf(all, i)} }},
	"one-gang-own-memory": {true, 4, func(i, all int) []lab.PodOption {
		return []lab.PodOption{inGangOf(all, i), ownMemory(i)}
	}},
	"one-gang-own-node": {true, 4, func(i, all int) []lab.PodOption {
		return []lab.PodOption{inGangOf(all, i), lab.On(nodeName(i))}
	}},
	"first-of-256": {true, 1, func(i, _ int) []lab.PodOption {
		return []lab.PodOption{lab.InGang(fmt.Sprint("gang-", i), 256)}
	}},
}

// timePlans returns how long the first plan takes for two waiters to five nodes, and how long the next one does.
func (shape backlogShape) timePlans(b *testing.B, nodes int) (first, next time.Duration) {
	c := fixture.New(b)
	for i := range nodes {
		name := nodeName(i)
		c.AddNode(fixture.Node(name), fixture.Topology(b, name, "two-islands"))
		if !shape.open {
			c.Add(fixture.Holder(name, name, []int{0, 4}))
		}
	}
	waiters := nodes * 2 / 5
	for i := range waiters {
		since := fixture.WaitingSince(time.Now().Add(-time.Hour + time.Duration(i)))
		c.Add(fixture.Pod(fmt.Sprint("waiter-", i), shape.gpus, append(shape.options(i, waiters), since)...))
	}
	timePlan := func() time.Duration {
		s := c.Snapshot()
		runtime.GC()
		return median(7, func() time.Duration { return timed(func() { plan.Make(s) }) })
	}
	first = timePlan()
	c.Plan()
	return first, timePlan()
}

// BenchmarkPlanShapes plans for 2,000 waiters of each shape on 5,000 nodes. Its baseline is a quarter of both, so a
// growth of 4 is in line with the cluster, and one of 16 is its square.
func BenchmarkPlanShapes(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(backlogShapes)) {
		b.Run(name, func(b *testing.B) {
			small, _ := backlogShapes[name].timePlans(b, 1250)
			first, next := backlogShapes[name].timePlans(b, 5000)
			report(b, map[string]float64{
				"ms": ratio(first, time.Millisecond), "next-ms": ratio(next, time.Millisecond),
				"growth": ratio(first, small),
			})
		})
	}
}

package bench

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// cached is 5,000 nodes in the extender's cache. held says which GPUs of a node have a pod each.
func cached(b *testing.B, held func(*rand.Rand) []int) (c fixture.Cluster, nodes []string) {
	c, random := fixture.New(b), rand.New(rand.NewPCG(1, 1))
	for i := range 5000 {
		name := fmt.Sprintf("node-%04d", i)
		c.AddNode(fixture.Node(name), fixture.Topology(b, name, mixed[i%len(mixed)]))
		for _, gpu := range held(random) {
			pod := fixture.Holder(fmt.Sprint(name, "-", gpu), name, []int{gpu}, fixture.App(fmt.Sprint("app-", i%1000)))
			age := time.Duration(random.Int64N(int64(24 * time.Hour)))
			pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-age)))
			c.Add(pod)
		}
		nodes = append(nodes, name)
	}
	return c, nodes
}

// waiter has one of 20 shapes. Its priority is above that of the pods that run.
func waiter(i int) *corev1.Pod {
	since := fixture.WaitingSince(time.Now().Add(-time.Hour + time.Duration(i)*time.Millisecond))
	return fixture.Pod(fmt.Sprint("waiter-", i), []int{2, 3, 4, 8}[i%4], lab.WithCPUs(int64(1+i%5)), since,
		fixture.Priority(int32(1+i%5)))
}

// BenchmarkPlan plans for a backlog: on a full cluster, where sets drain, and on one where every waiter gets a turn.
func BenchmarkPlan(b *testing.B) {
	for name, held := range map[string]func(*rand.Rand) []int{
		"full": func(random *rand.Rand) []int { return random.Perm(8)[:7] },
		"open": func(random *rand.Rand) []int { return random.Perm(8)[:random.IntN(4)] },
	} {
		b.Run(name, func(b *testing.B) {
			c, _ := cached(b, held)
			figures, times := map[string]float64{}, map[int]time.Duration{}
			for _, waiters := range []int{2000, 20_000} {
				for i := range waiters {
					c.Add(waiter(i))
				}
				s := c.Snapshot()
				runtime.GC()
				times[waiters] = median(7, func() time.Duration { return timed(func() { plan.Make(s) }) })
				figures[fmt.Sprint("ms-for-", waiters)] = ratio(times[waiters], time.Millisecond)
			}
			figures["µs/snapshot"] = ratio(median(101, func() time.Duration {
				c.Add(fixture.Holder("passing", "node-0000", []int{0}))
				return timed(func() { c.Snapshot() })
			}), time.Microsecond)
			report(b, figures)
		})
	}
}

// BenchmarkVictims searches every node for victims, with 1,000 budgets that are spent, or not.
func BenchmarkVictims(b *testing.B) {
	for name, allowed := range map[string]int32{"spent": 0, "open": 1} {
		b.Run(name, func(b *testing.B) {
			c, nodes := cached(b, func(*rand.Rand) []int { return []int{2, 3, 4} })
			for i := range 1000 {
				c.SetBudget(fixture.Budget(fmt.Sprint("app-", i), allowed))
			}
			pod := fixture.Pod("urgent", 6, fixture.Priority(1), lab.WithPolicy(names.Require))
			c.Add(pod)
			c.Ask(pod, nodes...)
			s := c.Snapshot()
			s.Now = s.Pending.Get("urgent").Attempt.At.Add(2 * time.Second)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if found := plan.Make(s).Disruption != nil; found != (allowed > 0) {
				b.Fatalf("it is %v that there are victims", found)
			}
			runtime.ReadMemStats(&after)
			took := median(7, func() time.Duration { return timed(func() { plan.Make(s) }) })
			report(b, map[string]float64{
				"ms": ratio(took, time.Millisecond), "MB": float64(after.TotalAlloc-before.TotalAlloc) / 1e6,
			})
		})
	}
}

// BenchmarkGang plans for a gang that starts anywhere, starts under one leaf, or drains sets. It has 128 pods.
func BenchmarkGang(b *testing.B) {
	for name, c := range map[string]struct {
		held, leafSize int
		within         string
		ready          bool
	}{
		"no-leaves": {1, 5000, "", true}, "small-leaves": {1, 16, "", true},
		"within": {1, 250, "leaf", true}, "drains": {7, 250, "", false},
	} {
		b.Run(name, func(b *testing.B) {
			cluster, nodes := cached(b, func(random *rand.Rand) []int { return random.Perm(8)[:c.held] })
			for i, name := range nodes {
				node := fixture.Node(name)
				node.Labels["leaf"] = fmt.Sprint(i / c.leafSize)
				cluster.AddNode(node, nil)
			}
			within := lab.Annotated(names.GroupWithinAnnotation, c.within)
			since := fixture.WaitingSince(time.Now().Add(-time.Hour))
			for i := range 128 {
				cluster.Add(fixture.Pod(fmt.Sprint("member-", i), 4, lab.InGang("gang", 128), within, since))
			}
			s := cluster.Snapshot()
			if got := plan.Make(s).Queue[127].Reservation; !got.Exists() || got.Ready != c.ready {
				b.Fatalf("the last member has the reservation %+v", got)
			}
			took := median(7, func() time.Duration { return timed(func() { plan.Make(s) }) })
			report(b, map[string]float64{"ms": ratio(took, time.Millisecond)})
		})
	}
}

// BenchmarkHugeGangs plans for 20 pods, of which each says that it is the first of a gang of 5,000.
func BenchmarkHugeGangs(b *testing.B) {
	cluster, _ := cached(b, func(random *rand.Rand) []int { return random.Perm(8)[:1] })
	for i := range 20 {
		name := fmt.Sprint("gang-", i)
		cluster.Add(fixture.Pod(name, 4, lab.InGang(name, 5000), fixture.WaitingSince(time.Now())))
	}
	s := cluster.Snapshot()
	took := median(7, func() time.Duration { return timed(func() { plan.Make(s) }) })
	report(b, map[string]float64{"ms": ratio(took, time.Millisecond)})
}

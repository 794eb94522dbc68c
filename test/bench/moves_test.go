package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// BenchmarkMoves plans moves where no island is whole and every pod is movable. With "stuck", no pod has a place.
func BenchmarkMoves(b *testing.B) {
	longAgo := fixture.WaitingSince(time.Now().Add(-time.Hour))
	large := func(i int) *corev1.Pod {
		return fixture.Pod(fmt.Sprint("waiter-", i), 7+i%2, longAgo, lab.WithCPUs(int64(1+i%10)))
	}
	for name, test := range map[string]struct {
		waiters func(i int) *corev1.Pod
		count   int
		stuck   bool
	}{
		"queue": {count: 2000, waiters: large},
		"stuck": {count: 2000, waiters: large, stuck: true},
		"gang": {count: 16, waiters: func(i int) *corev1.Pod {
			return fixture.Pod(fmt.Sprint("waiter-", i), 8, longAgo, lab.InGang("gang", 16))
		}},
		"defrag": {},
	} {
		b.Run(name, func(b *testing.B) {
			c, nodes := cached(b, func(*rand.Rand) []int { return nil })
			for _, node := range nodes {
				for _, gpu := range []int{0, 2, 5, 6} {
					name := fmt.Sprint(node, "-", gpu)
					pod := fixture.Holder(name, node, []int{gpu}, fixture.Replica(name))
					if test.stuck {
						lab.On(node)(pod)
					}
					c.Add(pod)
				}
			}
			for i := range test.count {
				c.Add(test.waiters(i))
			}
			queue, moves := c.Plan().Demand, 0
			s := c.Snapshot()
			search := func() {
				found := disruption.Moves(s, queue)
				if test.count == 0 {
					found = disruption.Defrag(s, 4, nil)
				}
				moves = len(cmp.Or(found, &snapshot.MovePlan{}).Moves)
			}
			took := median(5, func() time.Duration { return timed(search) })

			// The decision of a filter call is timed by itself, and then beside searches.
			probe := fixture.Pod("probe", 2)
			filter := func() time.Duration { return timed(func() { c.Ask(probe, nodes...) }) }
			alone := median(501, filter)
			searching, stop := context.WithCancel(b.Context())
			var searches sync.WaitGroup
			searches.Go(func() {
				for searching.Err() == nil {
					search()
				}
			})
			beside := median(501, filter)
			stop()
			searches.Wait()
			report(b, map[string]float64{
				"ms": ratio(took, time.Millisecond), "moves": float64(moves),
				"filter-µs": ratio(alone, time.Microsecond), "filter-beside-µs": ratio(beside, time.Microsecond),
			})
		})
	}
}

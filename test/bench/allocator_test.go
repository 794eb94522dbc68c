package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
	"github.com/gpu-islands/gpu-islands/test/peer"
)

func choose(b *testing.B, a *allocator.Allocator, free topology.Set, size int) {
	if _, err := a.Choose(allocator.Request{Free: free, Size: size}); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkChoiceOf8 chooses on an empty DGX-1, the preset with the most kinds of set.
func BenchmarkChoiceOf8(b *testing.B) {
	const fresh, repeats = 100, 100_000
	t, _ := topology.Preset("dgx1-v100")
	theirs, all := peer.NewNode(t), t.All().Indexes()
	for _, size := range []int{2, 3, 4} {
		b.Run(fmt.Sprint("gpus=", size), func(b *testing.B) {
			peerTime := median(501, func() time.Duration { return timed(func() { theirs.Choose(all, size) }) })
			setUp := median(101, func() time.Duration { return timed(func() { allocator.New(t) }) })
			allocators := make([]*allocator.Allocator, fresh)
			first := median(11, func() time.Duration {
				for i := range allocators {
					allocators[i] = allocator.New(t)
				}
				return timed(func() {
					for _, a := range allocators {
						choose(b, a, t.All(), size)
					}
				})
			})
			again := median(11, func() time.Duration {
				return timed(func() {
					for range repeats {
						choose(b, allocators[0], t.All(), size)
					}
				})
			})
			report(b, map[string]float64{
				"peer-µs": ratio(peerTime, time.Microsecond), "set-up-µs": ratio(setUp, time.Microsecond),
				"times-faster-first": fresh * ratio(peerTime, first),
				"times-faster-again": repeats * ratio(peerTime, again),
				"allocs":             testing.AllocsPerRun(100, func() { choose(b, allocators[0], t.All(), size) }),
			})
		})
	}
}

// BenchmarkChoiceOf16 makes a new allocator for each choice.
func BenchmarkChoiceOf16(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, graph := range []struct {
		name string
		link func(i, j int) topology.Link
	}{
		{"uniform", func(int, int) topology.Link { return topology.Link{Kind: topology.NVLink, Count: 6} }},
		{"irregular", func(int, int) topology.Link {
			if random.IntN(2) == 0 {
				return topology.Link{Kind: topology.SYS}
			}
			return topology.Link{Kind: topology.NVLink, Count: 1 + random.IntN(2)}
		}},
	} {
		t, err := topology.New(topology.Spec{GPUs: make([]topology.GPU, 16), Links: topology.Matrix(16, graph.link)})
		lab.Must(b, err)
		for _, size := range []int{2, 4} {
			b.Run(fmt.Sprint(graph.name, "/gpus=", size), func(b *testing.B) {
				theirs := peer.NewNode(t)
				peerTime := timed(func() { theirs.Choose(t.All().Indexes(), size) })
				ours := median(21, func() time.Duration {
					return timed(func() { choose(b, allocator.New(t), t.All(), size) })
				})
				report(b, map[string]float64{
					"peer-s":       peerTime.Seconds(),
					"ours-ms":      ratio(ours, time.Millisecond),
					"times-faster": ratio(peerTime, ours),
				})
			})
		}
	}
}

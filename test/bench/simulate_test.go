package bench

import (
	"fmt"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/simulate"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// BenchmarkSimulate replays made-up jobs on 1,000 nodes under all strategies and advises, as the command does.
func BenchmarkSimulate(b *testing.B) {
	var kinds []simulate.Kind
	for _, name := range mixed {
		t, _ := topology.Preset(name)
		kinds = append(kinds, simulate.Kind{Topology: t, Count: 1000 / len(mixed)})
	}
	defaults := snapshot.DefaultSettings
	options := simulate.Options{HoldAfter: defaults.HoldAfter, HoldLimit: defaults.HoldLimit}
	for _, count := range []int{250_000, 1_000_000} {
		b.Run(fmt.Sprint("jobs=", count), func(b *testing.B) {
			took := timed(func() {
				fleet := simulate.NewFleet(kinds)
				jobs, err := simulate.MadeUp(count, fleet, 0.6, 1)
				lab.Must(b, err)
				pods, err := simulate.Pods(jobs)
				lab.Must(b, err)
				simulate.Compare(fleet, pods, simulate.Strategies, options)
				simulate.NewAdviser(pods, options).Advise(fleet, nil)
			})
			report(b, map[string]float64{"s": took.Seconds(), "µs/job": float64(took.Microseconds()) / float64(count)})
		})
	}
}

// Package bench holds the benchmarks of "make bench". Each times ours and what it is set against in one run,
// for as long as it needs, and reports the ratio. docs/performance.md has the figures.
package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// mixed is the fleet, in equal parts.
var mixed = []string{"hgx-h100", "dgx1-v100", "two-islands", "bridged-pairs", "pcie"}

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == echoArgument {
		fmt.Println(serveEcho(os.Args[2], os.Args[3]))
		os.Exit(1)
	}
	m.Run()
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// percentile takes a share from 0 to 1.
func percentile(times []time.Duration, share float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(share*float64(len(times)-1))]
}

// median calls work several times. Each call returns the time of its timed part.
func median(runs int, work func() time.Duration) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = work()
	}
	return percentile(times, 0.5)
}

// report prints figures by their units, in place of the time of the whole benchmark.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

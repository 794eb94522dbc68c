package bench

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// writeCount matches the API server's counts of writes to all that the plugin's role may write.
var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:gputopologies|nodes|events|pods)".*` +
	`verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// BenchmarkIdlePlugin watches a plugin that reads a topology file, with one pod on its node.
func BenchmarkIdlePlugin(b *testing.B) {
	f := startFleet(b)
	node, err := f.AddNode(b.Context(), "idle", nil, "--topology-file=hgx-h100")
	lab.Must(b, err)
	pod := lab.Pod("running", 2, lab.Holding(node.Name, 0, 1))
	lab.Must(b, f.Client.Create(b.Context(), pod))
	lab.Must(b, f.AwaitRunning(b.Context(), pod))
	lab.Must(b, f.AwaitHolder(b.Context(), pod))

	writes := func() (sum float64) {
		page, err := f.Kubectl(b.Context(), "get", "--raw", "/metrics")
		lab.Must(b, err)
		for _, match := range writeCount.FindAllStringSubmatch(page, -1) {
			count, err := strconv.ParseFloat(match[1], 64)
			lab.Must(b, err)
			sum += count
		}
		return sum
	}
	before := writes()
	if before == 0 {
		b.Fatal("the writes of the set-up were not counted")
	}
	time.Sleep(time.Minute) // the span that is measured
	report(b, map[string]float64{"peak-MiB": peakMiB(b, node.Plugin.Process), "writes/min": writes() - before})
}

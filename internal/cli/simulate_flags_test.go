package cli

import (
	"io"
	"testing"

	"github.com/spf13/cobra"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/simulate"
)

// FuzzSimulateFlags checks that a value which passes is within its limits.
func FuzzSimulateFlags(f *testing.F) {
	f.Add("dgx1-v100=12,a=b.txt=8", "submit=queued,gpus=tres_alloc:1001,pods=none", "30%", "15m")
	f.Add(" pcie = 1", `"end=a,b"`, "NaN", "-1s")
	f.Add("=0", "=", "1e9", "9999999h")
	f.Fuzz(func(t *testing.T, fleet, columns, slowdown, maxWait string) {
		var flags simulateFlags
		cmd := &cobra.Command{}
		cmd.SetErr(io.Discard)
		flags.addTo(cmd.Flags())
		values := map[string]string{"fleet": fleet, "columns": columns, "slowdown": slowdown, "max-wait": maxWait}
		for name, value := range values {
			_ = cmd.Flags().Set(name, value) // a value that is refused must leave one that is valid
		}
		options := flags.options
		if !(options.Slowdown >= 0 && options.Slowdown <= simulate.MaxSlowdown) || options.MaxWait.Limit < 0 {
			t.Errorf("got %+v", options)
		}
		if _, err := joblog.ParseColumns(flags.columns); err != nil && err.Error() == "" {
			t.Errorf("%q is refused without a reason", columns)
		}
		for _, entry := range flags.fleet {
			source, nodes, err := parseKind(entry)
			if err == nil && (source == "" || nodes < 1 || nodes > maxKindCount) {
				t.Errorf("%q is %d nodes of %q", entry, nodes, source)
			}
		}
	})
}

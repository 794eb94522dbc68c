package cli

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/simulate"
)

// checkSimulateFlags gives one value to each flag with a syntax of its own, and checks whatever passes.
func checkSimulateFlags(t *testing.T, value string) {
	var flags simulateFlags
	set := pflag.NewFlagSet("simulate", pflag.ContinueOnError)
	flags.addTo(set)
	for _, name := range []string{"fleet", "columns", "slowdown", "max-wait"} {
		_ = set.Set(name, value) // a value that is refused must leave one that is valid
	}
	options := flags.options
	isSlowdown := options.Slowdown >= 0 && options.Slowdown <= simulate.MaxSlowdown
	if !isSlowdown || options.MaxWait.Limit < 0 {
		t.Errorf("%q gives %+v", value, options)
	}
	columns, err := joblog.ParseColumns(flags.columns)
	if err == nil && len(flags.columns) > 0 && columns == (joblog.Columns{}) {
		t.Errorf("%q names no column", value)
	}
	for _, entry := range flags.fleet {
		source, nodes, err := parseKind(entry)
		if err == nil && (source == "" || nodes < 1 || nodes > maxKindCount) {
			t.Errorf("%q is %d nodes of %q", entry, nodes, source)
		}
	}
}

func FuzzSimulateFlags(f *testing.F) {
	for _, value := range []string{"dgx1-v100=12,a=b.txt=8", "gpus=tres_alloc:1001,pods=none", "30%", "15m", " =1"} {
		f.Add(value)
	}
	f.Fuzz(checkSimulateFlags)
}

func TestRandomSimulateFlags(t *testing.T) {
	pieces := []string{
		"=", ",", ":", " ", `"`, "-", "+", ".", "%", "e", "0", "1", "99999", "NaN", "Inf", "h", "m",
		"pcie", "gpus", "pods", "nodes", "none", "\u200b", "\n",
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		var value strings.Builder
		for range 1 + random.IntN(7) {
			value.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkSimulateFlags(t, value.String())
	}
}

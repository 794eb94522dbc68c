// Package search plays random stories on a simulated clock, and checks that the default values keep their promise.
//
// The extender's cache, controller and verbs are the real ones. The API server, kube-scheduler, the workload
// controllers and the kubelets are models, whose watches have no lag.
package search

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"regexp"
	"runtime/debug"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// defaultSeeds are enough to bring every situation about.
const defaultSeeds = 400

var (
	seeds     = flag.String("seeds", fmt.Sprint("1-", defaultSeeds), "the stories to play: one `seed`, or FIRST-LAST")
	verbose   = flag.Bool("story", false, "print each story and its trace in full")
	reduces   = flag.Bool("reduce", true, "reduce the first story that breaks each rule, and print its trace")
	onlyRules = regexp.MustCompile("")
)

func TestMain(m *testing.M) {
	flag.TextVar(onlyRules, "rules", onlyRules, "check only the rules that match this `pattern`")
	log.SetLogger(logr.FromSlogHandler(toDefaultLogger{slog.DiscardHandler}))
	debug.SetGCPercent(400) // the heap is small, and plans make much garbage
	m.Run()
}

func TestThePromiseHolds(t *testing.T) {
	first, last := seedRange(t)
	counts := map[situation]int{}
	broken := map[string]bool{}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := generate(seed)
			outcome := play(t, s)
			for situation, count := range outcome.counts {
				counts[situation] += count
			}
			if *verbose {
				t.Logf("\n%v\n\n%v", s, outcome)
			}
			v := outcome.violation
			if v == nil {
				return
			}
			t.Errorf("seed %d breaks the rule that %s: %s", seed, v.rule, v.detail)
			// Reducing takes a while, so it is done once for each rule.
			if *reduces && !broken[v.rule] {
				broken[v.rule] = true
				logReduced(t, s, outcome)
			}
		})
	}

	for _, situation := range situations {
		t.Logf("%6d times, %s", counts[situation], situation)
		if counts[situation] == 0 && first <= 1 && last >= defaultSeeds {
			t.Errorf("in no story has it happened that %s", situation)
		}
	}
}

func seedRange(t *testing.T) (first, last uint64) {
	read, _ := fmt.Sscanf(*seeds, "%d-%d", &first, &last) // the count tells
	if read == 1 {
		last = first
	}
	if read == 0 || last < first {
		t.Fatalf("-seeds is %q: use a form such as 17 or 1-5000", *seeds)
	}
	return first, last
}

// logReduced prints the smallest story that it can find to break the same rule, and that story's trace.
func logReduced(t *testing.T, s story, outcome *trace) {
	s = reduce(s, func(simpler story) bool {
		next := play(t, simpler)
		fails := next.violation != nil && next.violation.rule == outcome.violation.rule
		if fails {
			outcome = next
		}
		return fails
	})
	t.Logf("reduced, the story is:\n%v\n\n%v", s, outcome)
}

// toDefaultLogger hands controller-runtime's errors, such as a worker's panic, to the story that is being played.
type toDefaultLogger struct{ slog.Handler }

func (toDefaultLogger) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}
func (h toDefaultLogger) WithAttrs([]slog.Attr) slog.Handler { return h }

func (toDefaultLogger) Handle(ctx context.Context, record slog.Record) error {
	return slog.Default().Handler().Handle(ctx, record)
}

package simulate

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// BaselineRuns is the number of seeds over which a baseline's figures are pooled.
const BaselineRuns = 3

// Result is a strategy's figures, and the outcomes of its first run.
type Result struct {
	Summary
	Spread   *Spread   `json:"spread,omitempty"`
	Outcomes []Outcome `json:"-"`
}

// Runs returns how often [Compare] replays the pods for the strategy.
func (s Strategy) Runs() int {
	if s.IsBaseline() {
		return BaselineRuns
	}
	return 1
}

// WithBaselines returns the baselines and the strategy, in the order of [Strategies].
func (s Strategy) WithBaselines() []Strategy {
	return slices.DeleteFunc(slices.Clone(Strategies), func(other Strategy) bool {
		return other != s && !other.IsBaseline()
	})
}

// Compare replays the pods under several strategies at once, so the progress function must be safe for concurrent use.
func Compare(fleet Fleet, pods []Pod, strategies []Strategy, options Options) []Result {
	results := make([]Result, len(strategies))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	// The policies take longest. They start first, so that none runs on alone at the end.
	for i, strategy := range slices.Backward(strategies) {
		group.Go(func() error {
			options, runs := options, make([][]Outcome, strategy.Runs())
			options.Strategy = strategy
			for run := range runs {
				runs[run] = Replay(fleet, pods, options)
				options.Seed++
			}
			summary := Summarise(fleet, pods, strategy, runs...)
			results[i] = Result{summary, spreadOf(pods, options, runs), runs[0]}
			return nil
		})
	}
	_ = group.Wait() // no replay fails
	return results
}

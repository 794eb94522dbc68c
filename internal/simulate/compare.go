package simulate

import (
	"slices"
	"sync"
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

// Compare replays the pods under all strategies at once, so the progress function must be safe for concurrent use.
func Compare(fleet Fleet, pods []Pod, strategies []Strategy, options Options) []Result {
	results := make([]Result, len(strategies))
	var group sync.WaitGroup
	for i, strategy := range strategies {
		group.Go(func() {
			options, runs := options, make([][]Outcome, strategy.Runs())
			options.Strategy = strategy
			for run := range runs {
				runs[run] = Replay(fleet, pods, options)
				options.Seed++
			}
			summary := Summarise(fleet, pods, strategy, runs...)
			results[i] = Result{summary, spreadOf(pods, options, runs), runs[0]}
		})
	}
	group.Wait()
	return results
}

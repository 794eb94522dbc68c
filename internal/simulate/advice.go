package simulate

import (
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// advisedPods bounds the time that advice takes, since it replays the pods some twenty times.
	advisedPods = 50_000
	// tie is the share by which two times may differ, and count as equal.
	tie = 0.001
)

// slowdownSteps are the percentages at which waiting is set against not waiting.
var slowdownSteps = []float64{0, 5, 10, 20, 30, 50, 100}

// Setting is a default policy with its limit on waiting, and how soon jobs end under it.
type Setting struct {
	Policy  names.Policy  `json:"policy"`
	MaxWait names.MaxWait `json:"maxWait,omitzero"`
	// Seconds is as [Summary.JobTimeToEndSeconds].
	Seconds float64 `json:"jobTimeToEndSeconds"`

	jobs int
}

// Step compares auto, with the default limit on waiting, and prefer at one slowdown.
type Step struct {
	Slowdown      float64 `json:"slowdownPercent"`
	AutoSeconds   float64 `json:"autoSeconds"`
	PreferSeconds float64 `json:"preferSeconds"`
}

// Gain is the time by which waiting makes the mean job end sooner. It is zero for a tie.
func (s Step) Gain() (seconds float64) {
	if gain := s.PreferSeconds - s.AutoSeconds; math.Abs(gain) > tie*s.PreferSeconds {
		return gain
	}
	return 0
}

// Payoff is what waiting for links does, over all steps.
type Payoff string

// The payoffs.
const (
	// Free is waiting that ties at every step.
	Free Payoff = "free"
	// Pays is waiting that gains at one step, and loses at none above.
	Pays Payoff = "pays"
	// Costs is waiting that gains at no step, and loses at some.
	Costs Payoff = "costs"
	// Unclear is waiting that loses at a step above each at which it gains.
	Unclear Payoff = "unclear"
)

// Advice says under which setting a log's jobs end soonest on a fleet.
type Advice struct {
	// Jobs is how many of the log's last jobs were replayed.
	Jobs int `json:"jobs"`
	// Best is one of the Settings. Those, and StockSeconds, are at the slowdown that the user assumes.
	Best         Setting   `json:"best"`
	Settings     []Setting `json:"settings"`
	StockSeconds float64   `json:"stockSeconds"`

	Steps   []Step `json:"steps"`
	Waiting Payoff `json:"waiting"`
	// PaysFrom is the slowdown of the lowest step at which waiting [Pays].
	PaysFrom *float64 `json:"paysFromPercent,omitempty"`
}

// Adviser knows the replays that advice takes.
type Adviser struct {
	pods    []Pod
	options Options
	advice  Advice
}

// NewAdviser takes all options but the strategy.
func NewAdviser(pods []Pod, options Options) *Adviser {
	first := max(len(pods)-advisedPods, 0)
	for first > 0 && pods[first-1].Group == pods[first].Group {
		first--
	}
	a := &Adviser{pods: pods[first:], options: options}
	a.advice.Jobs = pods[len(pods)-1].Group - pods[first].Group + 1

	limits := []time.Duration{6 * time.Hour, 15 * time.Minute}
	own := options.MaxWait.Limit
	if own > 0 && own != snapshot.DefaultMaxWait && !slices.Contains(limits, own) {
		limits = append(limits, own)
	}
	slices.Sort(limits)
	// Of settings that tie, the first is advised: the default, or else the one that links most pods.
	a.advice.Settings = []Setting{{Policy: names.Auto}}
	for _, limit := range slices.Backward(limits) {
		maxWait := names.MaxWait{Limit: limit, IsSet: true}
		a.advice.Settings = append(a.advice.Settings, Setting{Policy: names.Auto, MaxWait: maxWait})
	}
	a.advice.Settings = append(a.advice.Settings, Setting{Policy: names.Prefer}, Setting{Policy: names.Require})

	slowdowns := append(slices.Clone(slowdownSteps), options.Slowdown)
	slices.Sort(slowdowns)
	for _, slowdown := range slices.Compact(slowdowns) {
		a.advice.Steps = append(a.advice.Steps, Step{Slowdown: slowdown})
	}
	return a
}

// Placements is the number of pods that [Adviser.Advise] replays.
func (a *Adviser) Placements() int {
	return len(a.pods) * (len(a.advice.Settings) + 2*len(a.advice.Steps) + BaselineRuns)
}

// Advise returns nil if no job can run on the fleet. It tells progress of the pods that it has replayed.
func (a *Adviser) Advise(fleet Fleet, progress func(pods int)) *Advice {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	replay := func(change Options, seconds *float64, jobs *int) {
		o := a.options
		o.Strategy, o.MaxWait, o.Slowdown, o.Progress = change.Strategy, change.MaxWait, change.Slowdown, progress
		o.Seed += change.Seed
		group.Go(func() error {
			*seconds, *jobs = timeToEnd(a.pods, Replay(fleet, a.pods, o))
			return nil
		})
	}
	advice, assumed := &a.advice, a.options.Slowdown
	for i := range advice.Steps {
		step := &advice.Steps[i]
		replay(Options{Strategy: Strategy(names.Auto), Slowdown: step.Slowdown}, &step.AutoSeconds, new(int))
		replay(Options{Strategy: Strategy(names.Prefer), Slowdown: step.Slowdown}, &step.PreferSeconds, new(int))
	}
	for i := range advice.Settings {
		s := &advice.Settings[i]
		replay(Options{Strategy: Strategy(s.Policy), MaxWait: s.MaxWait, Slowdown: assumed}, &s.Seconds, &s.jobs)
	}
	var stock [BaselineRuns]float64
	for run := range stock {
		replay(Options{Strategy: Stock, Slowdown: assumed, Seed: uint64(run)}, &stock[run], new(int))
	}
	_ = group.Wait() // no replay fails
	for _, seconds := range stock {
		advice.StockSeconds += seconds / BaselineRuns
	}
	if advice.Settings[0].jobs == 0 {
		return nil
	}
	advice.choose()
	advice.Waiting, advice.PaysFrom = payoff(advice.Steps)
	return advice
}

// choose drops a setting that gets its time by leaving jobs out.
func (a *Advice) choose() {
	all := a.Settings[0].jobs
	a.Settings = slices.DeleteFunc(a.Settings, func(s Setting) bool { return s.jobs < all })
	least := math.Inf(1)
	for _, s := range a.Settings {
		least = min(least, s.Seconds)
	}
	a.Best = a.Settings[slices.IndexFunc(a.Settings, func(s Setting) bool { return s.Seconds <= least*(1+tie) })]
}

func payoff(steps []Step) (verdict Payoff, from *float64) {
	gained, lost := false, false
	for _, step := range steps {
		switch gain := step.Gain(); {
		case gain < 0:
			lost, from = true, nil
		case gain > 0 && from == nil:
			gained, from = true, &step.Slowdown
		}
	}
	switch {
	case from != nil:
		return Pays, from
	case gained:
		return Unclear, nil
	case lost:
		return Costs, nil
	}
	return Free, nil
}

package simulate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Figures describe some pods. Shares and waits are of those that ran.
type Figures struct {
	Pods     int `json:"pods"`
	NeverRan int `json:"neverRan"`
	// The three shares add up to 1.
	Linked    float64 `json:"linked"`
	Connected float64 `json:"connected"`
	Split     float64 `json:"split"`

	MeanWaitSeconds float64 `json:"meanWaitSeconds"`
	P95WaitSeconds  float64 `json:"p95WaitSeconds"`
}

// SizeFigures describe the pods of one size.
type SizeFigures struct {
	GPUs int `json:"gpus"`
	Figures
}

// Summary is the result of one strategy.
type Summary struct {
	Strategy Strategy `json:"strategy"`
	// Model is true for a baseline.
	Model bool    `json:"model"`
	All   Figures `json:"all"`
	// Partial are the pods of 2 to 7 GPUs, whose links are a matter of choice within a node.
	Partial Figures       `json:"partial"`
	Sizes   []SizeFigures `json:"sizes"`
	// Utilisation is the busy share of the GPUs from the first arrival to the last end.
	Utilisation float64 `json:"utilisation"`
}

// Summarise pools several runs of one strategy.
func Summarise(fleet Fleet, pods []Pod, strategy Strategy, runs ...[]Outcome) Summary {
	of := func(least, most int) Figures {
		return figures(pods, runs, func(pod Pod) bool { return least <= pod.GPUs && pod.GPUs <= most })
	}
	s := Summary{Strategy: strategy, Model: strategy.IsBaseline(), Sizes: []SizeFigures{}}
	s.All, s.Partial = of(1, MaxPodSize), of(2, MaxPodSize-1)
	for size := 1; size <= MaxPodSize; size++ {
		if f := of(size, size); f.Pods > 0 {
			s.Sizes = append(s.Sizes, SizeFigures{size, f})
		}
	}
	for _, outcomes := range runs {
		var busy float64
		var end time.Duration
		for i, outcome := range outcomes {
			if outcome.GPUs != 0 {
				busy += pods[i].Duration.Seconds() * float64(pods[i].GPUs)
				end = max(end, outcome.Ended(pods[i]))
			}
		}
		if busy > 0 {
			s.Utilisation += busy / (float64(fleet.GPUs()) * (end - pods[0].Submitted).Seconds()) / float64(len(runs))
		}
	}
	return s
}

// Ended returns when a pod that ran has ended.
func (o Outcome) Ended(pod Pod) time.Duration { return later(o.Started, pod.Duration) }

func figures(pods []Pod, runs [][]Outcome, counts func(Pod) bool) (f Figures) {
	var waits []float64
	var qualities [topology.Linked + 1]float64
	for _, outcomes := range runs {
		f.Pods = 0
		for i, outcome := range outcomes {
			if !counts(pods[i]) {
				continue
			}
			if f.Pods++; outcome.GPUs != 0 {
				waits = append(waits, (outcome.Started - pods[i].Submitted).Seconds())
				f.MeanWaitSeconds += waits[len(waits)-1]
				qualities[outcome.Quality]++
			}
		}
	}
	f.NeverRan = f.Pods - len(waits)/len(runs)
	if ran := float64(len(waits)); ran > 0 {
		slices.Sort(waits)
		f.MeanWaitSeconds, f.P95WaitSeconds = f.MeanWaitSeconds/ran, waits[(95*len(waits)+99)/100-1]
		f.Linked, f.Connected = qualities[topology.Linked]/ran, qualities[topology.Connected]/ran
		f.Split = qualities[topology.Split] / ran
	}
	return f
}

// Spread describes the jobs of several pods that ran whole.
type Spread struct {
	Jobs       int     `json:"jobs"`
	MeanLeaves float64 `json:"meanLeaves"`
	// OneLeaf is the share of them that stayed under one.
	OneLeaf float64 `json:"oneLeaf"`
	// MeanWaitSeconds is the time until a job's last pod started.
	MeanWaitSeconds float64 `json:"meanWaitSeconds"`
}

// spreadOf pools several runs. It is nil without such jobs, and unless the options have leaves or gangs.
// Without leaves, the fleet counts as one.
func spreadOf(pods []Pod, options Options, runs [][]Outcome) *Spread {
	if options.LeafSize == 0 && !options.Gangs {
		return nil
	}
	leafSize := cmp.Or(options.LeafSize, math.MaxInt)
	var s Spread
	for _, outcomes := range runs {
		for first := 0; first < len(pods); first += pods[first].Members {
			job := outcomes[first : first+pods[first].Members]
			if len(job) == 1 || slices.ContainsFunc(job, func(o Outcome) bool { return o.GPUs == 0 }) {
				continue
			}
			spanned, last := map[int]bool{}, time.Duration(0)
			for _, o := range job {
				spanned[o.Node/leafSize], last = true, max(last, o.Started)
			}
			s.MeanWaitSeconds += (last - pods[first].Submitted).Seconds()
			if s.Jobs, s.MeanLeaves = s.Jobs+1, s.MeanLeaves+float64(len(spanned)); len(spanned) == 1 {
				s.OneLeaf++
			}
		}
	}
	if s.Jobs == 0 {
		return nil
	}
	jobs := float64(s.Jobs)
	return &Spread{s.Jobs / len(runs), s.MeanLeaves / jobs, s.OneLeaf / jobs, s.MeanWaitSeconds / jobs}
}

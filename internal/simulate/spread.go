package simulate

import (
	"slices"
)

// Spread describes the jobs of several pods that ran whole.
type Spread struct {
	Jobs       int     `json:"jobs"`
	MeanLeaves float64 `json:"meanLeaves"`
	// OneLeaf is the share of them that stayed under one.
	OneLeaf float64 `json:"oneLeaf"`
}

// spreadOf pools several runs. It is nil without leaves or such jobs.
func spreadOf(pods []Pod, leafSize int, runs [][]Outcome) *Spread {
	if leafSize == 0 {
		return nil
	}
	var s Spread
	for _, outcomes := range runs {
		for first := 0; first < len(pods); first += pods[first].Members {
			job := outcomes[first : first+pods[first].Members]
			if len(job) == 1 || slices.ContainsFunc(job, func(o Outcome) bool { return o.GPUs == 0 }) {
				continue
			}
			spanned := map[int]bool{}
			for _, o := range job {
				spanned[o.Node/leafSize] = true
			}
			if s.Jobs, s.MeanLeaves = s.Jobs+1, s.MeanLeaves+float64(len(spanned)); len(spanned) == 1 {
				s.OneLeaf++
			}
		}
	}
	if s.Jobs == 0 {
		return nil
	}
	return &Spread{s.Jobs / len(runs), s.MeanLeaves / float64(s.Jobs), s.OneLeaf / float64(s.Jobs)}
}

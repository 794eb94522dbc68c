package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// maxSteps bounds the search in each island. It covers every choice among 16 pods.
const maxSteps = 1 << 16

// harm is the cost of some victims.
type harm struct {
	// violations counts the victims that a disruption budget would have kept.
	violations int
	// priority is the highest of theirs.
	priority int32
	// gpus is counted only for a move.
	gpus, pods int
}

// compare puts first the fewest broken budgets, then the lowest priority, then the fewest GPUs and pods.
func (h harm) compare(other harm) int {
	return cmp.Or(
		h.violations-other.violations, cmp.Compare(h.priority, other.priority), h.gpus-other.gpus, h.pods-other.pods)
}

// search finds who is in a pod's way on one node.
type search struct {
	cycle *placement.Cycle
	// devices are the node's if no candidate goes.
	devices    placement.Devices
	candidates []placement.Holder
	// fewest makes the number of victims all that counts. moving has their GPUs count, and not their priority.
	fewest, moving bool
	// accepts, if set, has the last word on a choice.
	accepts func(chosen []placement.Holder) bool
	// complete, if set, adds to a choice the pods that have to go for other reasons than their GPUs.
	complete func(chosen []placement.Holder) []placement.Holder

	region topology.Set
	steps  int

	found    bool
	best     []placement.Holder
	bestHarm harm
}

// run returns the least harmful victims after whose end the pod fits. Among equals, the earlier candidates go.
// It returns false if there are none, and true with no victims if none need go.
func (s search) run() ([]placement.Holder, harm, bool) {
	if s.devices.Allocator == nil || s.devices.Fault != "" {
		return nil, harm{}, false
	}
	for _, region := range s.regions() {
		s.searchIn(region)
	}
	return s.best, s.bestHarm, s.found
}

// regions are where a set that the pod accepts can lie: in one island or, if it need not be linked, anywhere.
func (s *search) regions() []topology.Set {
	if request := s.cycle.Request; request.GPUs > 1 && s.devices.LinkedOnly(request) {
		return s.devices.Allocator.Topology().Islands()
	}
	return []topology.Set{s.devices.Healthy}
}

func (s *search) searchIn(region topology.Set) {
	s.region, s.steps = region&s.devices.Healthy, maxSteps
	s.extend(nil, s.devices.Free, s.likeliestFirst())
}

func (s *search) fitsWithout(victims []placement.Holder) bool {
	after := s.devices
	for _, victim := range victims {
		after.Free |= victim.GPUs & after.Healthy
	}
	verdict := s.cycle.Fit(after)
	return verdict.Fits()
}

func (s *search) harm(victims ...placement.Holder) harm {
	h := harm{priority: math.MinInt32, pods: len(victims)}
	if s.fewest {
		return h
	}
	spent := map[placement.BudgetID]int{}
	for _, victim := range victims {
		if s.moving {
			h.gpus += victim.Request.GPUs
		} else {
			h.priority = max(h.priority, victim.Priority)
		}
		violates := false
		for _, budget := range victim.Budgets {
			spent[budget]++
			violates = violates || spent[budget] > s.cycle.Snapshot.Budgets[budget]
		}
		if violates {
			h.violations++
		}
	}
	return h
}

// likeliestFirst returns the candidates in the region, so ordered that a search which is cut short has tried the best.
func (s *search) likeliestFirst() []placement.Holder {
	share := func(h placement.Holder) int { return (h.GPUs & s.region).Len() }
	order := slices.DeleteFunc(slices.Clone(s.candidates), func(h placement.Holder) bool { return share(h) == 0 })
	slices.SortStableFunc(order, func(a, b placement.Holder) int {
		return cmp.Or(s.harm(a).compare(s.harm(b)), share(b)-share(a))
	})
	return order
}

// extend tries each way to add victims from open. More victims never do less harm, so a dear branch ends early.
func (s *search) extend(chosen []placement.Holder, free topology.Set, open []placement.Holder) {
	if s.steps--; s.steps < 0 || s.found && s.harm(chosen...).compare(s.bestHarm) >= 0 {
		return
	}
	if (free&s.region).Len() >= s.cycle.Request.GPUs && s.consider(chosen) {
		return
	}
	for i, next := range open {
		s.extend(append(slices.Clip(chosen), next), free|next.GPUs, open[i+1:])
	}
}

// consider reports whether the pod fits once these have gone, and keeps them if they are the best so far.
func (s *search) consider(chosen []placement.Holder) bool {
	if s.complete != nil {
		chosen = s.complete(chosen)
	}
	if !s.fitsWithout(chosen) || s.accepts != nil && !s.accepts(chosen) {
		return false
	}
	if h := s.harm(chosen...); !s.found || h.compare(s.bestHarm) < 0 {
		s.found, s.best, s.bestHarm = true, chosen, h
	}
	return true
}

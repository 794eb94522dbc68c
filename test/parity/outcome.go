package parity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Fate is what has become of a pod.
type Fate struct {
	name     string
	workload Workload
	// placed pods ran before the scenario's action.
	placed bool
	// node is empty until the pod is bound. waited is the time from its creation until then.
	node   Preset
	waited time.Duration
	// quality is that of the GPUs that our scheduler chose.
	quality string
	started bool
	// turnedAway is why the pod's scheduler has found no node, and sees none to free either.
	turnedAway string
	// victim pods were preempted or evicted, and not by the scenario's action.
	victim bool
}

// Outcome has the fate of each pod that a play has had.
type Outcome []Fate

func (o Outcome) where(keep func(Fate) bool) Outcome {
	return slices.DeleteFunc(slices.Clone(o), func(f Fate) bool { return !keep(f) })
}

// created returns a workload's pods, without the placed ones.
func (o Outcome) created(workload string) Outcome {
	return o.where(func(f Fate) bool { return f.workload.name == workload && !f.placed })
}

// started returns those of a workload's pods that were not placed and have started, the shortest wait first.
func (o Outcome) started(workload string) Outcome {
	started := o.created(workload).where(func(f Fate) bool { return f.started })
	slices.SortFunc(started, func(a, b Fate) int { return cmp.Compare(a.waited, b.waited) })
	return started
}

func (o Outcome) victims() Outcome { return o.where(func(f Fate) bool { return f.victim }) }

func (o Outcome) breaksABudget() bool {
	return slices.ContainsFunc(o.victims(), func(f Fate) bool { return f.workload.guarded })
}

// workloads returns the names of all, in order.
func (o Outcome) workloads() (names []string) {
	for _, fate := range o {
		names = append(names, fate.workload.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// String has a line for each pod, but for the placed ones that were left alone.
func (o Outcome) String() string {
	var lines []string
	for _, fate := range o {
		if !fate.placed || fate.victim {
			lines = append(lines, "\n"+fate.String())
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (f Fate) String() string {
	switch {
	case f.victim:
		return fmt.Sprintf("%s was a victim on %s", f.name, f.node)
	case f.started:
		waited := f.waited.Round(time.Second)
		return strings.TrimSpace(fmt.Sprintf("%s waited %v and started on %s %s", f.name, waited, f.node, f.quality))
	case f.node != "":
		return fmt.Sprintf("%s is bound to %s, and has not started", f.name, f.node)
	}
	return fmt.Sprintf("%s waits: %s", f.name, f.turnedAway)
}

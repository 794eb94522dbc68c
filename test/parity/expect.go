package parity

import "fmt"

// Expectation returns nil if our outcome meets it.
type Expectation func(ours Outcome) error

// startsSo expects at least count of a workload's pods to have started in a certain way.
func startsSo(workload string, count int, way string, did func(Fate) bool) Expectation {
	return func(ours Outcome) error {
		got := len(ours.started(workload).where(did))
		if got < count {
			return fmt.Errorf("%d pods of %s have started %s, want %d", got, workload, way, count)
		}
		return nil
	}
}

// Linked expects so many of a workload's pods to start on linked GPUs.
func Linked(workload string, count int) Expectation {
	return startsSo(workload, count, "linked", func(f Fate) bool { return f.quality == "linked" })
}

// On expects so many of a workload's pods to start on a node.
func On(workload string, count int, node Preset) Expectation {
	return startsSo(workload, count, "on "+string(node), func(f Fate) bool { return f.node == node })
}

// Promptly expects so many of a workload's pods to start without waiting for any deadline.
// It tells something only of pods whose deadline is not shortened.
func Promptly(workload string, count int) Expectation {
	return startsSo(workload, count, "promptly", func(f Fate) bool { return f.waited <= fallbackDelay+slack })
}

// AtDeadline expects so many of a workload's pods to wait for links until the shortened deadline.
func AtDeadline(workload string, count int) Expectation {
	return startsSo(workload, count, "at the deadline", func(f Fate) bool { return f.waited >= shortLimit })
}

// OnlyVictims expects so many victims, all of one workload.
func OnlyVictims(workload string, count int) Expectation {
	return func(ours Outcome) error {
		all := ours.victims()
		own := all.where(func(f Fate) bool { return f.workload.name == workload })
		if len(all) != count || len(own) != count {
			return fmt.Errorf("%d of %d victims are of %s, want %d and no others", len(own), len(all), workload, count)
		}
		return nil
	}
}

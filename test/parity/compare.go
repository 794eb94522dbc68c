package parity

import (
	"errors"
	"fmt"
)

// checkStock returns nil once stock has started what the scenario says, and has turned every other pod away.
func (s Scenario) checkStock(stock Outcome) error {
	var faults []error
	for workload, want := range s.StockStarts {
		got := len(stock.started(workload))
		if got < want {
			faults = append(faults, fmt.Errorf("%d pods of %s have started, want %d", got, workload, want))
		}
	}
	for _, fate := range stock {
		if !fate.started && fate.turnedAway == "" {
			faults = append(faults, fmt.Errorf("%s has neither started nor been turned away", fate.name))
		}
	}
	return errors.Join(faults...)
}

// compare returns each way in which our outcome is worse than stock's, or than the scenario expects.
func (s Scenario) compare(stock, ours Outcome) error {
	var faults []error
	for _, workload := range stock.workloads() {
		if workload == s.KeptOut {
			faults = append(faults, checkKeptOut(workload, stock, ours))
		} else {
			faults = append(faults, s.compareStarts(workload, stock, ours))
		}
	}
	if len(ours.victims()) > 0 && len(stock.victims()) == 0 {
		faults = append(faults, errors.New("we took a victim, and stock took none"))
	}
	if ours.breaksABudget() && !stock.breaksABudget() {
		faults = append(faults, errors.New("we broke a disruption budget, and stock broke none"))
	}
	for _, expectation := range s.Ours {
		faults = append(faults, expectation(ours))
	}
	return errors.Join(faults...)
}

// compareStarts checks that we start as many of a workload's pods as stock, each at most its limit later.
// The pods of two plays have different names, so they are paired by the lengths of their waits.
func (s Scenario) compareStarts(workload string, stock, ours Outcome) error {
	want := stock.started(workload)
	got := ours.started(workload)
	if len(got) < len(want) {
		return fmt.Errorf("we started %d pods of %s, and stock started %d", len(got), workload, len(want))
	}
	for i, underStock := range want {
		limit := underStock.workload.deadline().limit(s.Shortened)
		if got[i].waited > underStock.waited+limit+slack {
			return fmt.Errorf("%s waited %v, with a limit of %v and a wait of %v under stock",
				got[i].name, got[i].waited, limit, underStock.waited)
		}
	}
	return nil
}

// checkKeptOut checks that each of a workload's pods has been turned away.
func checkKeptOut(workload string, stock, ours Outcome) error {
	want := len(stock.created(workload))
	got := len(ours.created(workload).where(func(f Fate) bool { return f.turnedAway != "" }))
	if got != want {
		return fmt.Errorf("we keep out %d pods of %s, want %d", got, workload, want)
	}
	return nil
}

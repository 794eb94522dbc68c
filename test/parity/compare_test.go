package parity

import (
	"strings"
	"testing"
	"time"
)

func TestTheComparison(t *testing.T) {
	service := Deployment("service", 1, 4)
	batch := Job("batch", 1, 4)
	startedAfter := func(w Workload, waited time.Duration) Fate {
		return Fate{workload: w, started: true, waited: waited}
	}
	waiting := Fate{workload: batch, turnedAway: "no room"}
	victim := Fate{workload: batch, placed: true, started: true, victim: true}
	guardedVictim := Fate{workload: service.Guarded(), placed: true, started: true, victim: true}

	for name, test := range map[string]struct {
		scenario    Scenario
		stock, ours Fate
		// want is a part of the fault, or empty for none.
		want string
	}{
		"a Job waits within its limit": {stock: startedAfter(batch, 0), ours: startedAfter(batch, time.Hour)},
		"a service waits beyond its limit": {
			stock: startedAfter(service, 0), ours: startedAfter(service, 2*time.Minute), want: "a limit of 1m0s",
		},
		"a service waits for room under both": {
			stock: startedAfter(service, time.Hour), ours: startedAfter(service, time.Hour+time.Minute),
		},
		"a shorter default shortens a service's limit": {
			scenario: Scenario{Shortened: DefaultMaxWait},
			stock:    startedAfter(service, 0), ours: startedAfter(service, time.Minute), want: "a limit of 8s",
		},
		"only stock starts a pod": {stock: startedAfter(batch, 0), ours: waiting, want: "we started 0 pods"},
		"a pod is kept out":       {scenario: Scenario{KeptOut: "batch"}, stock: startedAfter(batch, 0), ours: waiting},
		"a pod is not kept out": {
			scenario: Scenario{KeptOut: "batch"}, stock: waiting, ours: startedAfter(batch, 0), want: "we keep out 0",
		},
		"both take a victim":     {stock: victim, ours: victim},
		"only we take a victim":  {stock: waiting, ours: victim, want: "we took a victim"},
		"only we break a budget": {stock: victim, ours: guardedVictim, want: "we broke a disruption budget"},
	} {
		t.Run(name, func(t *testing.T) {
			err := test.scenario.compare(Outcome{test.stock}, Outcome{test.ours})
			switch {
			case err == nil && test.want != "":
				t.Errorf("no fault, want %q", test.want)
			case err != nil && (test.want == "" || !strings.Contains(err.Error(), test.want)):
				t.Errorf("got %q, want %q", err, test.want)
			}
		})
	}
}

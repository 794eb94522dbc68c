package simulate

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// blocked has a job of 4 GPUs and that length arrive when an island is that long from coming free.
func blocked(at, length, wait int) []joblog.Job {
	holder, passer := job(at, wait+10, 2), job(at, 5, 2)
	return []joblog.Job{holder, passer, holder, passer, job(at+10, length, 4)}
}

func TestAdvice(t *testing.T) {
	// A short wait is worth it for the first job, and a long one is not for the second.
	both := slices.Concat(blocked(0, 100_000, 3000), blocked(500_000, 40_000, 20_000))
	// The same holds for these, but the default limit is too long.
	shorter := slices.Concat(blocked(0, 20_000, 600), blocked(500_000, 4000, 20_000))
	// This job gains only if it waits for longer than the default limit.
	longer := blocked(0, 100_000, 10_000)
	for _, c := range []struct {
		jobs     []joblog.Job
		slowdown float64
		want     string
	}{
		{blocked(0, 1000, 250), 0, "prefer 0s; pays from 30"},
		{blocked(0, 1000, 250), 26, "auto 0s; pays from 26"},
		{blocked(0, 1000, 5000), 30, "prefer 0s; costs"},
		{[]joblog.Job{job(0, 1000, 4)}, 30, "auto 0s; free"},
		{both, 10, "auto 0s; pays from 10"},
		{shorter, 10, "auto 15m0s; pays from 30"},
		{longer, 30, "auto 6h0m0s; costs"},
	} {
		advice := NewAdviser(podsOf(t, c.jobs), Options{Slowdown: c.slowdown}).Advise(fleetOf(1, "two-islands"), nil)
		got := fmt.Sprintf("%s %v; %s", advice.Best.Policy, advice.Best.MaxWait.Limit, advice.Waiting)
		if advice.PaysFrom != nil {
			got += fmt.Sprint(" from ", *advice.PaysFrom)
		}
		if got != c.want {
			t.Errorf("%v at %v%%: got %q, want %q", c.jobs, c.slowdown, got, c.want)
		}
	}
}

func TestASettingThatLeavesJobsOutIsNotAdvised(t *testing.T) {
	pods := podsOf(t, []joblog.Job{job(0, 10, 2), job(0, 9000, 8)})
	advice := NewAdviser(pods, Options{}).Advise(fleetOf(2, "two-islands"), nil)
	if slices.ContainsFunc(advice.Settings, func(s Setting) bool { return s.Policy == names.Require }) {
		t.Errorf("got %+v", advice.Settings)
	}
	if advice = NewAdviser(pods[1:], Options{}).Advise(fleetOf(1, "ring4"), nil); advice != nil {
		t.Errorf("no job fits, and the advice is %+v", advice)
	}
}

func TestTimesThatHardlyDifferTie(t *testing.T) {
	if got, _ := payoff([]Step{{0, 10_005, 10_000}, {10, 9_995, 10_000}}); got != Free {
		t.Errorf("got %s", got)
	}
}

func TestAGainThatIsLostAgainIsUnclear(t *testing.T) {
	if got, from := payoff([]Step{{0, 90, 100}, {10, 100, 100}, {20, 110, 100}}); got != Unclear || from != nil {
		t.Errorf("got %s from %v", got, from)
	}
}

func TestAdviceOnALongLogIsFromItsLastWholeJobs(t *testing.T) {
	jobs := slices.Repeat([]joblog.Job{job(0, 1, 24)}, advisedPods)
	if a := NewAdviser(podsOf(t, jobs), Options{}); a.advice.Jobs != 16_667 || len(a.pods) != 3*16_667 {
		t.Errorf("it takes %d jobs and %d pods", a.advice.Jobs, len(a.pods))
	}
}

func TestAdviceEndsAtTheProgressThatItForetold(t *testing.T) {
	var progress atomic.Int64
	adviser := NewAdviser(podsOf(t, fragmenting), Options{Slowdown: 7})
	want := adviser.Placements()
	adviser.Advise(fleetOf(1, "pcie"), func(pods int) { progress.Add(int64(pods)) })
	if progress.Load() != int64(want) {
		t.Errorf("progress reached %d of %d", progress.Load(), want)
	}
}

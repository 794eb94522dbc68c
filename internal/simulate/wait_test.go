package simulate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

const day = 24 * 3600

func maxWait(limit time.Duration) names.MaxWait { return names.MaxWait{Limit: limit, IsSet: true} }

// patient is a limit on waiting that no test's pod reaches.
var patient = maxWait(1000 * time.Hour)

// broken fills a two-islands node, and leaves two GPUs of each island free from the given second until a day is over.
func broken(from int) []joblog.Job {
	return []joblog.Job{job(0, day, 2), job(0, from, 2), job(0, day, 2), job(0, from, 2)}
}

// startsOf lists when the pods start, and how their GPUs are joined.
func startsOf(outcomes []Outcome) string {
	var starts []string
	for _, o := range outcomes {
		starts = append(starts, fmt.Sprint(o.Started, " ", o.Quality))
	}
	return strings.Join(starts, ", ")
}

func TestTheWaitForLinks(t *testing.T) {
	for name, c := range map[string]struct {
		// freeFrom is when the node has 4 GPUs free, which are not linked. It has two linked sets of that size.
		freeFrom int
		waiters  []joblog.Job
		maxWait  names.MaxWait
		want     string
	}{
		"ends after an hour": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4)},
			want: "1h1m0s split",
		},
		"is counted from the first moment at which GPUs were free": {
			freeFrom: 7200, waiters: []joblog.Job{job(60, 9, 4)},
			want: "3h0m0s split",
		},
		"is counted on while they are taken": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4), job(70, 3000, 1)},
			want: "1h1m0s split, 1m10s linked",
		},
		"is counted for each waiter": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4), job(120, 9, 4)},
			want: "1h1m0s split, 1h2m0s split",
		},
		"ends with an island": {
			freeFrom: day - 600, waiters: []joblog.Job{job(60, 9, 4)},
			want: "24h0m0s linked",
		},
		"follows the default limit": {
			freeFrom: 7200, waiters: []joblog.Job{job(60, 9, 4)}, maxWait: maxWait(5 * time.Minute),
			want: "2h5m0s split",
		},
		"is none with a limit of zero": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4)}, maxWait: maxWait(0),
			want: "1m0s split",
		},
		// The oldest has the free GPUs until 3m9s, so the clock of the last starts only then.
		"ends for the oldest when a rival too many comes": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4), job(120, 9, 4), job(180, 9, 4)},
			want: "3m0s split, 1h2m0s split, 1h3m9s split",
		},
		// The GPUs are taken by older pods until 2m20s, so the clocks of the last two start only then.
		"ends for one after another until the rest are no more than the sets": {
			freeFrom: 120, waiters: slices.Repeat([]joblog.Job{job(60, 10, 4)}, 4),
			want: "2m0s split, 2m10s split, 1h2m20s split, 1h2m30s split",
		},
		"lasts for 3 seconds among any number of rivals": {
			freeFrom: 5, waiters: slices.Repeat([]joblog.Job{job(60, 10, 4)}, 3),
			want: "1m3s split, 1h1m0s split, 1h1m10s split",
		},
		"ends after a minute for a service": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4), service(job(60, 9, 4))},
			want: "1h1m0s split, 2m0s split",
		},
		"has no rivals of another size": {
			freeFrom: 5, waiters: []joblog.Job{job(60, 9, 4), job(60, 9, 8), job(60, 9, 8), job(60, 9, 8)},
			want: "1h1m0s split, 24h0m0s split, 24h0m9s split, 24h0m18s split",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pods := podsOf(t, append(broken(c.freeFrom), c.waiters...))
			options := Options{Strategy: "auto", MaxWait: c.maxWait, HoldAfter: names.Delay{Off: true}}
			got := startsOf(Replay(fleetOf(1, "two-islands"), pods, options)[4:])
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestNoPodWaitsForTheSetsOfServices(t *testing.T) {
	jobs := []joblog.Job{service(job(0, day, 3)), service(job(0, day, 3)), job(60, 9, 2)}
	got := startsOf(Replay(fleetOf(1, "two-islands"), podsOf(t, jobs), Options{Strategy: "auto"})[2:])
	if got != "1m3s split" {
		t.Errorf("got %q", got)
	}
}

func TestAServiceHasNoTimeToEndAndNoSlowdown(t *testing.T) {
	pods := podsOf(t, []joblog.Job{job(0, 100, 3), job(0, 100, 3), service(job(0, day, 2))})
	got := Compare(fleetOf(1, "two-islands"), pods, []Strategy{"prefer"}, Options{Slowdown: 50})[0]
	split := got.Outcomes[2]
	if got.JobTimeToEndSeconds != 100 || got.All.MeanTimeToEndSeconds != 100 || split.Ended.Seconds() != day {
		t.Errorf("got %+v, and the service has %+v", got.Summary, split)
	}
}

func TestRequireNeverFallsBack(t *testing.T) {
	pods := podsOf(t, append(broken(5), slices.Repeat([]joblog.Job{job(60, 10, 4)}, 3)...))
	got := startsOf(Replay(fleetOf(1, "two-islands"), pods, Options{Strategy: "require"})[4:])
	want := "24h0m0s linked, 24h0m0s linked, 24h0m10s linked"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPodFallsBackOntoItsOwnHoldBetweenPlans(t *testing.T) {
	// The pod of 4 has its hold from 1,000 s. There is a plan at 3,658 s, and so none when its hour ends at 3,660 s.
	// The bridged pairs are kept full, and are there because a larger fleet has fewer plans.
	pairs := Kind{Topology: preset("bridged-pairs"), Count: 4}
	fleet := NewFleet([]Kind{{Topology: preset("two-islands"), Count: 1}, pairs})
	jobs := slices.Repeat([]joblog.Job{job(0, day, 2)}, 15)
	jobs = append(jobs, job(0, 3658, 2))
	jobs = append(jobs, broken(5)...)
	jobs = append(jobs, job(60, 9, 4), job(1000, 1, 1), job(3659, 99, 2))
	options := Options{Strategy: "auto", HoldAfter: names.Delay{Wait: time.Minute}}
	got := startsOf(Replay(fleet, podsOf(t, jobs), options)[20:21])
	if got != "1h1m0s split" {
		t.Errorf("got %q", got)
	}
}

func TestAGangFallsBackWhole(t *testing.T) {
	// Each gang has a pod of 8 and a pod of 4. The nodes with NVLink are busy, and have four sets of 4.
	fleet := fleetOf(2, "hgx-h100", "pcie")
	for gangs, want := range map[int]string{1: "1h1m0s split, 1h1m0s split", 5: "1m3s split, 1m3s split"} {
		pods := podsOf(t, append([]joblog.Job{job(0, day, 16)}, slices.Repeat([]joblog.Job{job(60, 10, 12)}, gangs)...))
		options := Options{Strategy: "auto", Gangs: true, HoldAfter: names.Delay{Off: true}}
		got := startsOf(Replay(fleet, pods, options)[2:4])
		if got != want {
			t.Errorf("the first of %d gangs has %q, want %q", gangs, got, want)
		}
	}
}

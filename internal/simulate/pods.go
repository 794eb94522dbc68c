// Package simulate replays a job log on a fleet, on a virtual clock. Only GPUs limit a node. It does no I/O.
package simulate

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
)

// MaxPodSize is the size of the pods into which a larger job is cut.
const MaxPodSize = 8

// The limits of a log. With [MaxSlowdown], they keep every sum of times within a [Time].
const (
	maxPods  = 12_000_000
	maxYears = 10_000_000
)

// Pod is a job, or a part of one.
type Pod struct {
	Submitted, Duration Time
	GPUs                int
	// Group is the job's place in order of arrival, and Members the number of its pods, which stand side by side.
	Group, Members int
}

func members(job joblog.Job) int { return (job.GPUs + MaxPodSize - 1) / MaxPodSize }

// Pods returns the jobs' pods in order of arrival. Jobs that arrive together keep their order.
func Pods(jobs []joblog.Job) ([]Pod, error) {
	count, years := 0, 0.0
	for _, job := range jobs {
		count, years = count+members(job), years+float64(members(job))*job.Duration.Hours()/(365*24)
	}
	switch {
	case count > maxPods:
		return nil, fmt.Errorf("the jobs make %d pods, and the limit is %d", count, maxPods)
	case years > maxYears:
		return nil, fmt.Errorf("the pods run for %.0f years in all, and the limit is %d", years, maxYears)
	}
	jobs = slices.Clone(jobs)
	slices.SortStableFunc(jobs, func(a, b joblog.Job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	pods := make([]Pod, 0, count)
	for i, job := range jobs {
		pod := Pod{Submitted: timeOf(job.Submitted), Duration: timeOf(job.Duration), Group: i, Members: members(job)}
		for left := job.GPUs; left > 0; left -= MaxPodSize {
			pod.GPUs = min(left, MaxPodSize)
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// MadeUp returns jobs that ask for the given share of a fleet's GPUs on average. Without a count, there are enough
// for the time that the fleet takes to fill and to drain to be a small part of a run.
func MadeUp(count int, fleet Fleet, load float64, seed uint64) ([]joblog.Job, error) {
	const jobsPerGPU = 100
	count = cmp.Or(count, min(max(jobsPerGPU*fleet.GPUs(), 10_000), 1_000_000))
	// No job is larger than the largest node, unless that can take a pod of a job that is cut.
	largest := 0
	for _, node := range fleet {
		largest = max(largest, node.Topology().Len())
	}
	if largest >= MaxPodSize {
		largest = math.MaxInt
	}
	return joblog.MadeUp(count, largest, load*float64(fleet.GPUs()), seed)
}

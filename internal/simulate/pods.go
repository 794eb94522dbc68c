// Package simulate replays a job log on a fleet, on a virtual clock. Only GPUs limit a node. It does no I/O.
package simulate

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
)

// MaxPodSize is the size of the pods into which a larger job is cut.
const MaxPodSize = 8

// Pod is a job, or a part of one.
type Pod struct {
	joblog.Job
	// Group is the job's place in order of arrival, and Members the number of its pods, which stand side by side.
	Group, Members int
}

// Pods returns the jobs' pods in order of arrival. Jobs that arrive together keep their order.
func Pods(jobs []joblog.Job) []Pod {
	jobs = slices.Clone(jobs)
	slices.SortStableFunc(jobs, func(a, b joblog.Job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	pods := make([]Pod, 0, len(jobs))
	for i, job := range jobs {
		pod := Pod{Job: job, Group: i, Members: (job.GPUs + MaxPodSize - 1) / MaxPodSize}
		for left := job.GPUs; left > 0; left -= MaxPodSize {
			pod.GPUs = min(left, MaxPodSize)
			pods = append(pods, pod)
		}
	}
	return pods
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

package simulate

import (
	"slices"
	"sort"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// fallsBack reports whether a pod that finds enough GPUs free, but no linked set, takes them now.
// It starts the pod's clock, unless that is running.
func (o *ours) fallsBack(pod int) bool {
	now := o.now.date()
	if !o.hasClock(pod) {
		o.couldStartSince[pod] = now
	}
	policy := o.waitPolicy(pod)
	policy.Outnumbered = o.outnumbered(o.pods[pod].GPUs)
	return policy.Decide(now).Fallback(now) != ""
}

// hasClock reports whether a waiting pod could have started without links at some time.
func (o *ours) hasClock(pod int) bool {
	_, started := o.couldStartSince[pod]
	return started
}

// waitPolicy returns a waiting pod's policy, without regard to its rivals.
func (o *ours) waitPolicy(pod int) placement.WaitPolicy {
	return placement.WaitPolicy{
		Settings: &o.cluster.Settings, Pod: o.pod(pod), CouldStartSince: o.couldStartSince[pod],
	}
}

// outnumbered reports whether more pods of a size wait than the fleet has linked sets for. All pods have one priority
// and may use any node, so all those of a size are rivals.
func (o *ours) outnumbered(size int) bool {
	rivals := len(o.queues[size])
	for _, gang := range o.gangs {
		for _, member := range o.membersOf(gang) {
			if member.GPUs == size {
				rivals++
			}
		}
	}
	return rivals > o.linkedSets[size]
}

// rivalsToShow returns how many more pods of a size a plan has to see than it could serve, so that it finds those
// outnumbered if they are.
func (o *ours) rivalsToShow(size int) int {
	if !o.mayFallBack[size] || !o.outnumbered(size) {
		return 0
	}
	return o.linkedSets[size]
}

// nextWaiter returns the first pod behind one that has found no place whose clock has not started. A pod finds no GPUs
// that those ahead of it do not, so clocks start in the order of the queue.
func (o *ours) nextWaiter(pod int) int {
	if !o.hasClock(pod) {
		return noPod
	}
	queue := o.queues[o.pods[pod].GPUs]
	at, _ := slices.BinarySearch(queue, pod)
	behind := queue[at+1:]
	first := sort.Search(len(behind), func(i int) bool { return !o.hasClock(behind[i]) })
	return firstOf(behind[first:])
}

// nextFallback returns the next time at which a pod may fall back although nothing else has happened.
// No pod's time comes before that of the first in its queue.
func (o *ours) nextFallback() Time {
	next := never
	if len(o.couldStartSince) == 0 {
		return next
	}
	for _, queue := range o.queues {
		if len(queue) > 0 {
			next = min(next, o.nextFallbackOf(queue[0]))
		}
	}
	for _, gang := range o.gangs {
		next = min(next, o.nextFallbackOf(gang))
	}
	return next
}

// nextFallbackOf returns the end of a pod's least wait or of its limit, whichever is next, or never.
func (o *ours) nextFallbackOf(pod int) Time {
	next := never
	if !o.hasClock(pod) {
		return next
	}
	policy := o.waitPolicy(pod)
	for _, date := range []time.Time{policy.Pod.WaitingSince.Add(placement.LeastWait), policy.Limit().Until} {
		at := timeAt(date)
		if at > o.now {
			next = min(next, at)
		}
	}
	return next
}

package simulate

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// mayFallBack reports whether a pod that finds GPUs free, but no linked set, takes them now. It starts the clocks of
// all waiting pods of that size, for which the same GPUs are free.
func (o *ours) mayFallBack(pod int) bool {
	size := o.pods[pod].GPUs
	for _, waiter := range slices.Backward(o.queues[size]) {
		if _, started := o.couldStartSince[waiter]; started {
			break
		}
		o.couldStartSince[waiter] = o.now.date()
	}
	if _, started := o.couldStartSince[pod]; !started {
		o.couldStartSince[pod] = o.now.date()
	}
	policy := o.waitPolicy(pod)
	policy.Outnumbered = len(o.queues[size]) > o.linkedSets[size]
	return policy.Decide(o.now.date()).Fallback(o.now.date()) != ""
}

func (o *ours) waitPolicy(pod int) placement.WaitPolicy {
	return placement.WaitPolicy{
		Settings: &o.cluster.Settings, Pod: o.pod(pod), CouldStartSince: o.couldStartSince[pod],
	}
}

// nextFallback returns the next time at which a pod may fall back although nothing else has happened.
// No pod's time comes before that of the first in its queue.
func (o *ours) nextFallback() Time {
	next := never
	consider := func(pod int) {
		if _, started := o.couldStartSince[pod]; !started {
			return
		}
		policy := o.waitPolicy(pod)
		for _, at := range []time.Time{policy.Pod.WaitingSince.Add(placement.LeastWait), policy.Limit().Until} {
			if at := timeAt(at); at > o.now {
				next = min(next, at)
			}
		}
	}
	if len(o.couldStartSince) == 0 {
		return next
	}
	for _, queue := range o.queues {
		if len(queue) > 0 {
			consider(queue[0])
		}
	}
	for _, gang := range o.gangs {
		consider(gang)
	}
	return next
}

package plan

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// waitOf decides how long a pod that stands by itself waits for links.
func (q *queue) waitOf(pod *placement.Pending) placement.Wait {
	if !pod.MayFallBack() {
		return placement.Wait{}
	}
	patient := q.likeOf(pod.Pod, pod)
	ready := q.bestNode(patient) >= 0
	couldStart := !ready && patient.unlinked && q.bestNode(q.likeOf(fallenBack(pod.Pod), pod)) >= 0
	policy := q.waitPolicy(pod, patient, couldStart)
	if !patient.waitsUnderAuto() && policy.CouldStartSince.IsZero() {
		return placement.Wait{}
	}
	if !ready {
		sets := q.setsOf(pod.Pod)
		policy.NoSet = sets.whyNone(q)
		policy.Outnumbered = couldStart && sets.areOutnumbered(q)
	}
	return policy.Decide(q.Now)
}

// waitPolicy gathers what a waiter's own history says of its wait. couldStart is true if it could start without links
// now, which starts its clock.
func (q *queue) waitPolicy(pod *placement.Pending, patient *like, couldStart bool) placement.WaitPolicy {
	policy := placement.WaitPolicy{
		Settings: &q.Settings, Pod: pod.Pod, CouldStartSince: pod.Wait.Since,
		JobDeadline: pod.JobDeadline, UnlinkedVictims: pod.UnlinkedVictims,
		HandoverBy: q.handover(patient).Until,
	}
	// Victims that were taken for links would die in vain if the pod did not wait for them.
	if q.EvictFor.Covers(names.Auto) && q.Clearing(pod.Nomination) {
		policy.HandoverBy = q.ClearedBy(pod.Nomination)
	}
	// kube-scheduler's own word starts the clock too, in case it accepts a node that our filter does not.
	refusedUnlinked := pod.Gang == nil && pod.Attempt != nil && pod.Attempt.Unlinked && patient.waitsUnderAuto()
	if policy.CouldStartSince.IsZero() && (couldStart || refusedUnlinked) {
		policy.CouldStartSince = q.Now
	}
	return policy
}

// gangWait decides how long a gang waits for links. A gang falls back whole, as soon as one of its members would.
// ready is true if all members have sets without that, and couldStart if they would have with it.
func (q *queue) gangWait(g *gang, ready, couldStart bool) placement.Wait {
	var policies []placement.WaitPolicy
	var since time.Time
	for _, s := range g.seats {
		if s.waiter == nil || !s.pod.MayFallBack() {
			continue
		}
		patient := q.likeOf(s.solo(), s.waiter)
		policy := q.waitPolicy(s.waiter, patient, couldStart)
		// kube-scheduler is asked about a member's nodes only once the gang is admitted.
		refusedUnlinked := !g.Admitted.IsZero() && s.waiter.Attempt != nil && s.waiter.Attempt.Unlinked
		if policy.CouldStartSince.IsZero() && refusedUnlinked {
			policy.CouldStartSince = q.Now
		}
		if !patient.waitsUnderAuto() && policy.CouldStartSince.IsZero() {
			continue
		}
		policy.Pod = s.pod
		policy.LateMember = g.place.Started
		if !ready {
			policy.NoSet = g.noSet
			policy.Outnumbered = couldStart && q.setsOf(s.waiter.Pod).areOutnumbered(q)
		}
		since = earliest(since, policy.CouldStartSince)
		policies = append(policies, policy)
	}
	var first placement.Wait
	for _, policy := range policies {
		policy.CouldStartSince = since
		wait := policy.Decide(q.Now)
		if first.Reason == "" || !earliest(first.Until, wait.Until).Equal(first.Until) {
			first = wait
		}
	}
	return first
}

// earliest returns the earlier of two times, of which either may be unset.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// fallenBack returns a copy of the pod that does not wait for links under the policy auto.
func fallenBack(pod *placement.Pod) *placement.Pod {
	changed := *pod
	changed.FallenBack = true
	return &changed
}

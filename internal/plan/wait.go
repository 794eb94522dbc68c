package plan

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// chances is what a plan has found that a pod, or a whole gang, could do now.
type chances struct {
	// linked is true if it has its sets without falling back. unlinked is true if it has them only by falling back.
	linked, unlinked bool
	// needsVictims is true for a gang that has to take both victims and free GPUs without links.
	needsVictims bool
}

// waitOf decides how long a pod that stands by itself waits for links.
func (q *queue) waitOf(pod *snapshot.Pending) snapshot.Wait {
	if !pod.MayFallBack() {
		return snapshot.Wait{}
	}
	patient := q.likeOf(pod.Pod, pod)
	if !patient.waitsUnderAuto {
		return snapshot.Wait{Since: pod.Wait.Since}
	}
	var now chances
	now.linked = q.bestNode(patient) >= 0
	now.unlinked = !now.linked && patient.unlinked && q.bestNode(q.likeOf(fallenBack(pod.Pod), pod)) >= 0
	policy := q.waitPolicy(pod, patient, now)
	if !now.linked {
		policy.NoSet = q.setsOf(pod.Pod).whyNone(q)
	}
	return policy.Decide(q.Now)
}

// gangWait decides how long a gang waits for links. A gang falls back whole, as soon as one of its members would.
func (q *queue) gangWait(g *gang, now chances) (first snapshot.Wait) {
	var policies []placement.WaitPolicy
	g.eachWaiter(func(s *seat) {
		first.Since = earliest(first.Since, s.waiter.Wait.Since)
		patient := q.likeOf(s.solo(), s.waiter)
		if !s.pod.MayFallBack() || !patient.waitsUnderAuto {
			return
		}
		policy := q.waitPolicy(s.waiter, patient, now)
		policy.Pod = s.pod
		policy.LateMember = g.place.Started
		if !now.linked {
			policy.NoSet = g.noSet
		}
		first.Since = earliest(first.Since, policy.CouldStartSince)
		policies = append(policies, policy)
	})
	for _, policy := range policies {
		policy.CouldStartSince = first.Since
		wait := policy.Decide(q.Now)
		if first.Reason == "" || !earliest(first.Until, wait.Until).Equal(first.Until) {
			first = wait
		}
	}
	return first
}

// waitPolicy gathers the facts on one waiter, whose like has not fallen back.
func (q *queue) waitPolicy(pod *snapshot.Pending, patient *like, now chances) placement.WaitPolicy {
	policy := placement.WaitPolicy{
		Settings: &q.Settings, Pod: pod.Pod, CouldStartSince: pod.Wait.Since, JobDeadline: pod.JobDeadline,
		SetFreeBy:       q.handover(patient).Until,
		UnlinkedVictims: now.needsVictims || (!now.linked && patient.cycle.HasUnlinkedVictims(pod)),
		Outnumbered:     now.unlinked && q.setsOf(pod.Pod).areOutnumbered(q),
	}
	if pod.Reservation.Ready {
		policy.WithTurn = pod.Wait
	}
	// Victims that were taken for links would die in vain if the pod did not wait for them.
	if q.EvictFor.Covers(names.Auto) && q.Clearing(pod.Nomination) {
		policy.SetFreeBy = q.ClearedBy(pod.Nomination)
	}
	// kube-scheduler's own word starts the clock too, in case it accepts a node that our filter does not.
	couldStart := now.unlinked || (pod.Attempt != nil && pod.Attempt.CouldFallBack)
	if couldStart && policy.CouldStartSince.IsZero() {
		policy.CouldStartSince = q.Now
	}
	return policy
}

// handover returns a reservation on the linked set that a pod of the waiter's workload is leaving, if there is one.
func (q *queue) handover(l *like) snapshot.Reservation {
	if !l.cycle.Request.Replaces {
		return snapshot.Reservation{}
	}
	r := l.cycle.TakeOver()
	if l.doubt.bars(q.Node(r.Node)) {
		return snapshot.Reservation{}
	}
	return r
}

// earliest returns the earlier of two times, of which either may be unset.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// fallenBack returns a copy of the pod that does not wait for links under the policy auto.
func fallenBack(pod *snapshot.Pod) *snapshot.Pod {
	changed := *pod
	changed.FallenBack = true
	return &changed
}

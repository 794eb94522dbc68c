package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// LeastWait passes before a pod falls back for want of sets. It lets the watch catch up: in a rollout, a new pod
	// can come just before an old one is deleted.
	LeastWait = 3 * time.Second
	// deadlineShare is the part of a Job's activeDeadlineSeconds that its pods may spend on waiting for links.
	deadlineShare = 10
)

// WaitPolicy has all that decides how long an auto pod, or a gang of them, waits for links.
type WaitPolicy struct {
	Settings *snapshot.Settings
	// Pod has the time since which it, or its gang, has found no node.
	Pod *snapshot.Pod
	// CouldStartSince is as [snapshot.Wait.Since].
	CouldStartSince time.Time
	// LateMember is true if the pod's gang has started.
	LateMember bool
	// JobDeadline is the activeDeadlineSeconds of the pod's Job, or zero.
	JobDeadline time.Duration
	// SetFreeBy is when the pods that are leaving a linked set for this one will have gone, or zero.
	SetFreeBy time.Time
	// Previous is the pod's last wait, if that came with a set that is ready or being cleared. A fallback then stands,
	// or a gang would start in part.
	Previous snapshot.Wait
	// UnlinkedVictims is true if victims are taken for the pod, and the GPUs that they free are not linked.
	UnlinkedVictims bool
	// NoSet is why no linked set counts for the pod. It is empty if one does.
	NoSet snapshot.FallbackReason
	// Outnumbered is true if the pod could start without links now, and has more rivals than there are sets.
	Outnumbered bool
}

// Decide returns the pod's wait as it stands at the given time.
func (p WaitPolicy) Decide(now time.Time) snapshot.Wait {
	wait := p.Limit()
	early := p.Pod.WaitingSince.Add(LeastWait)
	// The pod's own max-wait and a set that is on its way both take it out of the race for the others.
	races := !p.Pod.MaxWait.IsSet && !now.Before(p.SetFreeBy)
	stop := func(at time.Time, reason snapshot.FallbackReason) snapshot.Wait {
		return snapshot.Wait{Since: wait.Since, Until: at, Limit: wait.Limit, Reason: reason}
	}
	switch {
	case wait.Fallback(now) != "":
		return wait
	case p.Previous.Fallback(now) != "":
		return p.Previous
	case p.UnlinkedVictims:
		return stop(p.Pod.WaitingSince, snapshot.FallbackVictims)
	case now.Before(early):
		return wait
	case p.NoSet != "":
		return stop(early, p.NoSet)
	case p.Outnumbered && races:
		return stop(early, snapshot.FallbackRivals)
	}
	return wait
}

// Limit returns the wait that ends with the shortest of the pod's limits.
func (p WaitPolicy) Limit() snapshot.Wait {
	pod := p.Pod
	if pod.MaxWait.IsSet {
		until := pod.WaitingSince.Add(pod.MaxWait.Limit)
		return snapshot.Wait{
			Since: p.CouldStartSince, Until: until, Limit: pod.MaxWait.Limit, Reason: snapshot.FallbackMaxWait,
		}
	}
	since := p.CouldStartSince
	limitOf := func(from time.Time, limit time.Duration, reason snapshot.FallbackReason) snapshot.Wait {
		if since.IsZero() {
			return snapshot.Wait{Limit: limit, Reason: reason}
		}
		return snapshot.Wait{Since: since, Until: from.Add(limit), Limit: limit, Reason: reason}
	}
	limits := []snapshot.Wait{limitOf(since, p.Settings.DefaultLimit(), snapshot.FallbackDefaultMaxWait)}
	if pod.Service || p.LateMember {
		dependedOn := limitOf(since, p.Settings.ServiceMaxWait, snapshot.FallbackService)
		if p.LateMember {
			dependedOn.Reason = snapshot.FallbackGangStarted
		}
		if !since.IsZero() && p.SetFreeBy.After(dependedOn.Until) {
			dependedOn.Until = p.SetFreeBy
		}
		limits = append(limits, dependedOn)
	}
	if pod.KueueAdmitted { // Kueue's own timeout runs whether GPUs are free or not
		limits = append(limits, limitOf(pod.WaitingSince, p.Settings.KueueMaxWait, snapshot.FallbackKueue))
	}
	if p.JobDeadline > 0 {
		limits = append(limits, limitOf(since, p.JobDeadline/deadlineShare, snapshot.FallbackJobDeadline))
	}
	return slices.MinFunc(limits, func(a, b snapshot.Wait) int {
		if since.IsZero() {
			return cmp.Compare(a.Limit, b.Limit)
		}
		return a.Until.Compare(b.Until)
	})
}

// fallbackOf returns why the pod does not wait for links now, or the empty reason. That is the last plan's decision,
// unless the pod alone shows it: so a limit of zero needs no plan, and no first refusal.
func fallbackOf(s *snapshot.Snapshot, pod *snapshot.Pod) snapshot.FallbackReason {
	policy := WaitPolicy{Settings: &s.Settings, Pod: pod, CouldStartSince: s.Now}
	if pending := s.Pending.Get(pod.ID); pending != nil {
		if reason := pending.Wait.Fallback(s.Now); reason != "" {
			return reason
		}
		policy.UnlinkedVictims = pending.VictimsFor == snapshot.UnlinkedSet
	}
	if pod.WaitingSince.IsZero() {
		fresh := *pod
		fresh.WaitingSince = s.Now
		policy.Pod = &fresh
	}
	return policy.Decide(s.Now).Fallback(s.Now)
}

// WaitsUnderAuto reports whether the pod may run on the node, and the policy auto would have it wait for links there.
func (c *Cycle) WaitsUnderAuto(n *snapshot.Node) bool {
	if n.Allocator == nil || c.Policy(n) != names.Auto {
		return false
	}
	patient := c.Request
	patient.FallenBack = false
	devices := n.For(patient)
	waits := devices.Healthy.Len() >= patient.GPUs && LinkedOnly(devices, patient)
	return waits && c.Filter(n, snapshot.Empty.AfterOutage()).OK()
}

// HasUnlinkedVictims reports whether the pod has had victims, and they free no linked set for it. That may have been
// known when they were chosen, or another pod may have broken the set since.
func (c *Cycle) HasUnlinkedVictims(pod *snapshot.Pending) bool {
	s := c.Snapshot
	if pod.VictimsFor != snapshot.LinkedSet {
		return pod.VictimsFor == snapshot.UnlinkedSet
	}
	justChosen := s.IsRecent(pod.Nomination) || s.Now.Sub(pod.Preempting) < snapshot.VictimsShow
	return !justChosen && c.Fit(c.DevicesAfterTermination(s.Node(pod.Nomination.Node))).Tier != Linked
}

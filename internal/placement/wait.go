package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// DefaultMaxWait is the limit on a wait for links if the admin has set none.
	DefaultMaxWait = time.Hour
	// LeastWait passes before a pod falls back for want of sets. It lets the watch catch up: in a rollout, a new pod
	// can come just before an old one is deleted.
	LeastWait = 3 * time.Second
	// deadlineShare is the part of a Job's activeDeadlineSeconds that its pods may spend on waiting for links.
	deadlineShare = 10
)

// Wait is until when an auto pod waits for links, and why it stops then. The zero value is for a pod that never stops.
type Wait struct {
	// Since is when the pod could first have started on GPUs without links. It is zero until then.
	Since time.Time
	// Until is zero while the clock has not started. Limit is how long the clock runs.
	Until  time.Time
	Limit  time.Duration
	Reason FallbackReason
}

// Fallback returns why the pod no longer waits for links at the given time. It is empty while the pod waits.
func (w Wait) Fallback(now time.Time) FallbackReason {
	if w.Until.IsZero() || now.Before(w.Until) {
		return ""
	}
	return w.Reason
}

// WaitPolicy has all that decides how long an auto pod, or a gang of them, waits for links.
type WaitPolicy struct {
	Settings *Settings
	// Pod has the time since which it, or its gang, has found no node.
	Pod *Pod
	// CouldStartSince is as [Wait.Since].
	CouldStartSince time.Time
	// LateMember is true if the pod's gang has started.
	LateMember bool
	// JobDeadline is the activeDeadlineSeconds of the pod's Job, or zero.
	JobDeadline time.Duration
	// SetFreeBy is when the pods that are leaving a linked set for this one will have gone, or zero.
	SetFreeBy time.Time
	// WithTurn is the pod's last wait, if a turn came with that. A fallback then stands, or a gang would start in part.
	WithTurn Wait
	// UnlinkedVictims is true if victims are taken for the pod, and the GPUs that they free are not linked.
	UnlinkedVictims bool
	// NoSet is why no linked set counts for the pod. It is empty if one does.
	NoSet FallbackReason
	// Outnumbered is true if the pod could start without links now, and has more rivals than there are sets.
	Outnumbered bool
}

// Decide returns the pod's wait as it stands at the given time.
func (p WaitPolicy) Decide(now time.Time) Wait {
	wait := p.Limit()
	early := p.Pod.WaitingSince.Add(LeastWait)
	// The pod's own max-wait and a set that is on its way both take it out of the race for the others.
	races := !p.Pod.MaxWait.IsSet && !now.Before(p.SetFreeBy)
	stop := func(at time.Time, reason FallbackReason) Wait {
		return Wait{Since: wait.Since, Until: at, Limit: wait.Limit, Reason: reason}
	}
	switch {
	case wait.Fallback(now) != "":
		return wait
	case p.WithTurn.Fallback(now) != "":
		return p.WithTurn
	case p.UnlinkedVictims:
		return stop(p.Pod.WaitingSince, FallbackVictims)
	case now.Before(early):
		return wait
	case p.NoSet != "":
		return stop(early, p.NoSet)
	case p.Outnumbered && races:
		return stop(early, FallbackRivals)
	}
	return wait
}

// Limit returns the wait that ends with the shortest of the pod's limits.
func (p WaitPolicy) Limit() Wait {
	pod := p.Pod
	if pod.MaxWait.IsSet {
		until := pod.WaitingSince.Add(pod.MaxWait.Limit)
		return Wait{Since: p.CouldStartSince, Until: until, Limit: pod.MaxWait.Limit, Reason: FallbackMaxWait}
	}
	since := p.CouldStartSince
	limitOf := func(from time.Time, limit time.Duration, reason FallbackReason) Wait {
		if since.IsZero() {
			return Wait{Limit: limit, Reason: reason}
		}
		return Wait{Since: since, Until: from.Add(limit), Limit: limit, Reason: reason}
	}
	limits := []Wait{limitOf(since, p.Settings.DefaultLimit(), FallbackDefaultMaxWait)}
	if pod.Service || p.LateMember {
		dependedOn := limitOf(since, p.Settings.ServiceMaxWait, FallbackService)
		if p.LateMember {
			dependedOn.Reason = FallbackGangStarted
		}
		if !since.IsZero() && p.SetFreeBy.After(dependedOn.Until) {
			dependedOn.Until = p.SetFreeBy
		}
		limits = append(limits, dependedOn)
	}
	if pod.KueueAdmitted { // Kueue's own timeout runs whether GPUs are free or not
		limits = append(limits, limitOf(pod.WaitingSince, p.Settings.KueueMaxWait, FallbackKueue))
	}
	if p.JobDeadline > 0 {
		limits = append(limits, limitOf(since, p.JobDeadline/deadlineShare, FallbackJobDeadline))
	}
	return slices.MinFunc(limits, func(a, b Wait) int {
		if since.IsZero() {
			return cmp.Compare(a.Limit, b.Limit)
		}
		return a.Until.Compare(b.Until)
	})
}

// DefaultLimit returns the limit of pods that have no max-wait of their own.
func (s *Settings) DefaultLimit() time.Duration {
	if s.MaxWait.IsSet {
		return s.MaxWait.Limit
	}
	return DefaultMaxWait
}

// fallbackOf returns why the pod does not wait for links now, or the empty reason. That is the last plan's decision,
// unless the pod alone shows it: so a limit of zero needs no plan, and no first refusal.
func (s *Snapshot) fallbackOf(pod *Pod) FallbackReason {
	policy := WaitPolicy{Settings: &s.Settings, Pod: pod, CouldStartSince: s.Now}
	if pending := s.Pending[pod.ID]; pending != nil {
		if reason := pending.Wait.Fallback(s.Now); reason != "" {
			return reason
		}
		policy.UnlinkedVictims = pending.VictimsFor == UnlinkedSet
	}
	if pod.WaitingSince.IsZero() {
		fresh := *pod
		fresh.WaitingSince = s.Now
		policy.Pod = &fresh
	}
	return policy.Decide(s.Now).Fallback(s.Now)
}

// MayFallBack reports whether the pod waits for links under the policy auto on any node.
func (p *Pod) MayFallBack() bool { return p.GPUs > 1 && (p.Policy == "" || p.Policy == names.Auto) }

// WaitsUnderAuto reports whether the pod may run on the node, and the policy auto would have it wait for links there.
func (c *Cycle) WaitsUnderAuto(n *Node) bool {
	if n.Allocator == nil || c.Policy(n) != names.Auto {
		return false
	}
	patient := c.Request
	patient.FallenBack = false
	devices := n.For(patient)
	return devices.Healthy.Len() >= patient.GPUs && devices.LinkedOnly(patient) && c.Filter(n, Empty.AfterOutage()).OK()
}

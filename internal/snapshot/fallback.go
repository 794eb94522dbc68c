package snapshot

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// FallbackReason is why an auto pod no longer waits for links. It is empty if it does, or never did.
type FallbackReason string

// The reasons for which a limit has run out.
const (
	FallbackMaxWait        FallbackReason = "max-wait"
	FallbackDefaultMaxWait FallbackReason = "default-max-wait"
	FallbackService        FallbackReason = "service"
	FallbackGangStarted    FallbackReason = "gang-started"
	FallbackKueue          FallbackReason = "kueue"
	FallbackJobDeadline    FallbackReason = "job-deadline"
)

// The reasons for which no linked set counts.
const (
	FallbackSetsInService FallbackReason = "sets-in-service"
	FallbackRules         FallbackReason = "rules"
	FallbackPinned        FallbackReason = "pinned"
	FallbackGangSize      FallbackReason = "gang-size"
)

// The other reasons.
const (
	FallbackRivals  FallbackReason = "rivals"
	FallbackVictims FallbackReason = "victims"
)

const (
	setMaxWait = "set " + names.MaxWaitAnnotation + " to wait longer"
	setRequire = "with " + names.PolicyAnnotation + "=require it would "
)

// fallbackTexts has each reason's cause and remedy. A pod that falls back has no policy require, and one with a
// max-wait of its own never falls back for a reason whose remedy is to set one.
var fallbackTexts = map[FallbackReason]string{
	FallbackMaxWait:        "its max-wait has run out; raise " + names.MaxWaitAnnotation + " to wait longer",
	FallbackDefaultMaxWait: "the cluster's default limit on waiting has run out; " + setMaxWait,
	FallbackService:        "it belongs to a service, which waits only briefly; " + setMaxWait,
	FallbackGangStarted:    "the rest of its gang runs, and waits for it; " + setMaxWait,
	FallbackKueue:          "Kueue has admitted it, and may evict a job whose pods do not start; " + setMaxWait,
	FallbackJobDeadline:    "it has waited for a tenth of its Job's activeDeadlineSeconds; " + setMaxWait,
	FallbackSetsInService: "pods of services, which do not end, are on every linked set that it could use; " +
		"run fewer of those, or add nodes with NVLink",
	FallbackRules: "a spread constraint, an affinity or an outage keeps it off every node that could link it; " +
		setRequire + "wait for such a node",
	FallbackPinned: "Kueue has pinned it to a node on which no linked set is about to come free; " +
		setRequire + "wait there",
	FallbackGangSize: "the cluster cannot link every pod of its gang; run fewer pods, or add nodes with NVLink",
	FallbackRivals:   "more pods of its size were waiting than there are linked sets for them; " + setMaxWait,
	FallbackVictims: "it had to preempt other pods, and the GPUs that they free are not linked; " +
		setRequire + "preempt only for a linked set",
}

// Text gives the cause and its remedy.
func (r FallbackReason) Text() string { return fallbackTexts[r] }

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

// MayFallBack reports whether the pod waits for links under the policy auto on any node.
func (p *Pod) MayFallBack() bool { return p.GPUs > 1 && (p.Policy == "" || p.Policy == names.Auto) }

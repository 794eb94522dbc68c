package placement

import "github.com/gpu-islands/gpu-islands/internal/names"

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

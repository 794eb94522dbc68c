package extender

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// kube-scheduler parks a pod that an extender has turned away, for up to five minutes. It does not
// watch GPUTopologies, and may retry before our cache has seen what it has. A change to one of the
// pod's annotations retries it at once.
const (
	wakeInterval = 250 * time.Millisecond
	// A wake-up can be lost while kube-scheduler is still busy with the pod, so it is repeated. It is not
	// repeated for ever, because one of kube-scheduler's own filters may be what stops the pod now.
	maxWakes       = 2
	rewakeAfter    = 4 * time.Second
	wakeTimeout    = 2 * time.Second
	maxWakeBackOff = time.Minute
	// recheckAfter covers for verdicts that change with time alone.
	recheckAfter = 4 * time.Second
	// cacheLag is how long a pod that kube-scheduler asked about may be absent from our cache.
	cacheLag = time.Minute
)

// alarm is the waker's memory of one attempt.
type alarm struct {
	// cached is true once the cache has shown the pod.
	cached bool
	// fits says whether some refused node would take the pod. It was worked out for this
	// generation of the cluster and this state of the pod's max-wait.
	fits       bool
	checkedAt  time.Time
	generation uint64
	expired    bool

	wakes     int
	notBefore time.Time
	backOff   time.Duration
}

// adoptWaitingPods has the pods that an earlier process turned away retried, which tells this one about them.
func (e *Extender) adoptWaitingPods(ctx context.Context) {
	var pods corev1.PodList
	if err := e.api.Cache.List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
		slog.Error("listing waiting pods", "error", err)
		return
	}
	for _, pod := range pods.Items {
		if condition, ok := gpupod.Unschedulable(&pod); ok && strings.Contains(condition.Message, names.MessagePrefix) {
			e.attempts.put(&attempt{pod: &pod, at: time.Now(), inherited: true})
		}
	}
}

// wakePods retries the pods that would now be accepted, and forgets those that are bound or gone.
func (e *Extender) wakePods(ctx context.Context) {
	for _, a := range e.attempts.all() {
		var pod corev1.Pod
		err := e.api.Cache.Get(ctx, client.ObjectKeyFromObject(a.pod), &pod, client.UnsafeDisableDeepCopy)
		gone := err != nil || pod.UID != a.pod.UID
		a.alarm.cached = a.alarm.cached || !gone
		switch {
		case gone && (a.alarm.cached || time.Since(a.at) > cacheLag), !gone && pod.Spec.NodeName != "":
			e.attempts.drop(a)
		case gone:
		case !a.inherited && !e.fitsNow(a):
			a.alarm.wakes = 0
		case a.alarm.wakes < maxWakes && time.Now().After(a.alarm.notBefore):
			e.ring(ctx, a)
		}
	}
}

// ring wakes one pod. One that cannot be patched is tried ever more rarely, so that it holds up no other.
func (e *Extender) ring(ctx context.Context, a *attempt) {
	if err := e.wake(ctx, a.pod); err != nil {
		a.alarm.backOff = min(max(2*a.alarm.backOff, time.Second), maxWakeBackOff)
		a.alarm.notBefore = time.Now().Add(a.alarm.backOff)
		slog.Warn("waking a pod", "pod", client.ObjectKeyFromObject(a.pod), "error", err, "retryIn", a.alarm.backOff)
		return
	}
	a.alarm.wakes, a.alarm.notBefore, a.alarm.backOff = a.alarm.wakes+1, time.Now().Add(rewakeAfter), 0
}

func (e *Extender) fitsNow(a *attempt) bool {
	if len(a.refused) == 0 || e.PassThrough() {
		return len(a.refused) > 0
	}
	generation, expired := e.state.Generation(), cluster.Expired(a.pod, e.config.Defaults, a.turnedAway)
	if time.Since(a.alarm.checkedAt) > recheckAfter || a.alarm.generation != generation || a.alarm.expired != expired {
		request, err := e.state.Request(a.pod, e.config.Defaults, a.turnedAway)
		a.alarm.checkedAt, a.alarm.generation, a.alarm.expired = time.Now(), generation, expired
		a.alarm.fits = err == nil && e.accepted(a, request)
	}
	return a.alarm.fits
}

// accepted reports whether some node that refused the pod would take it now.
func (e *Extender) accepted(a *attempt, request placement.Request) bool {
	return slices.ContainsFunc(e.state.Judge(a.pod.UID, request, a.refused), accepts)
}

func (e *Extender) wake(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.RetryAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	return e.api.Client.Patch(ctx, podReference(pod), client.RawPatch(types.MergePatchType, patch))
}

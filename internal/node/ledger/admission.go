package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// admissionTime is far longer than the kubelet takes from a preference call to its Allocate.
const admissionTime = 5 * time.Second

// Call is what the kubelet says about one container. It names no pod.
type Call struct {
	Size int
	// MustInclude are the GPUs that the container has for sure. The kubelet takes Available, the others, to be free.
	MustInclude, Available []string
	// Listing is nil if the kubelet was not asked, or did not answer.
	Listing kubelet.Listing
}

// Admission is what the ledger has worked out about a call.
type Admission struct {
	// Pod is nil if it cannot tell. Otherwise Holder is what the pod had before this call.
	Pod    *corev1.Pod
	Holder Holder
	// Candidates are the pods that it could be.
	Candidates []*corev1.Pod
	// Held has the GPUs that the holders or the listing show for each other pod.
	Held map[types.NamespacedName][]string
	// Live has each live pod, with the GPUs that it has been given so far.
	Live map[*corev1.Pod][]string

	call Call
	at   time.Time
}

// HeldByOthers returns all of Held.
func (a Admission) HeldByOthers() []string {
	return slices.Concat(slices.Collect(maps.Values(a.Held))...)
}

// Identify returns the admission that a preference call belongs to. It waits for the watch of the pods for as long
// as that could improve the answer, or until ctx ends.
func (l *Ledger) Identify(ctx context.Context, c Call) (a Admission) {
	defer l.changes.Send()
	l.changes.Await(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.releaseEnded(c)
		l.unclaimed = without(l.unclaimed, c.Available)
		a = l.withOthers(l.admission(c, l.candidates(c)))
		for name, devices := range c.Listing {
			if len(devices) == 0 && l.pods[name] == nil {
				return false // our watch is behind, and this may be the pod
			}
		}
		// If the kubelet offers a GPU that seems held, our watch may be about to show that its holder has ended.
		return a.Pod != nil && common(c.Available, a.HeldByOthers()) == 0
	})
	return a
}

// Expect keeps an admission for the Allocate that follows.
func (l *Ledger) Expect(a Admission) {
	defer l.edit()()
	l.expected, l.expected.at = a, time.Now()
}

// AwaitAllocate waits for the watch of the pods to show two things: the end of a pod that seems to hold one of the
// GPUs and, if aligned, a pod for which the Topology Manager has left no choice and so no preference call.
func (l *Ledger) AwaitAllocate(ctx context.Context, uuids []string, aligned bool) {
	l.changes.Await(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		a := l.allocating(uuids)
		unseen := aligned && a.Pod == nil && a.at.IsZero()
		return !unseen && common(uuids, a.HeldByOthers()) == 0
	})
}

// Allocate records the GPUs that the kubelet gave to a container, unless check, which runs under the lock, refuses.
func (l *Ledger) Allocate(uuids []string, check func(Admission) error) (Admission, error) {
	defer l.edit()()
	a := l.allocating(uuids)
	l.expected = Admission{}
	err := check(a)
	switch {
	case err != nil:
		delete(l.holders, a.Holder.UID) // the kubelet frees what the pod's earlier containers got
	case a.Pod == nil:
		l.unclaimed, l.unclaimedAt = union(l.unclaimed, uuids), time.Now()
	case l.live(a.Holder):
		l.record(a.Pod, a.Holder.after(gpupod.Steps(a.Pod), a.Holder.Steps, uuids))
	}
	return a, err
}

// Reject frees what a pod's earlier containers got, as the kubelet does when a call fails.
func (l *Ledger) Reject(pod *corev1.Pod) {
	defer l.edit()()
	delete(l.holders, pod.UID)
}

// allocating returns the admission of an Allocate. The kubelet skips the preference call before it when
// init containers' GPUs cover the request, or when the GPUs of a NUMA node match it exactly.
func (l *Ledger) allocating(uuids []string) Admission {
	if l.expected.call.Size == len(uuids) && time.Since(l.expected.at) < admissionTime {
		return l.withOthers(l.expected)
	}
	c := Call{Size: len(uuids), MustInclude: uuids}
	pods := l.candidates(c)
	unpromised := func(pod *corev1.Pod) bool { return common(uuids, gpupod.Promise(pod)) < c.Size }
	if len(pods) > 1 {
		pods = slices.DeleteFunc(pods, unpromised)
	}
	return l.withOthers(l.admission(c, pods))
}

// candidates returns the pods that the kubelet could be admitting with this call. The kubelet admits
// one pod at a time, and lists that pod but no later one, so with a listing there is usually one.
func (l *Ledger) candidates(c Call) (found []*corev1.Pod) {
	if common(c.MustInclude, l.unclaimed) > 0 {
		return nil // a later container of a pod that was not identified
	}
	for name, pod := range l.pods {
		devices, listed := c.Listing[name]
		if c.Listing != nil && !listed || !gpupod.Live(pod) || started(pod) {
			continue
		}
		steps := gpupod.Steps(pod)
		h := l.holder(pod).withListed(steps, devices)
		// The kubelet takes as many GPUs from earlier init containers as it can.
		switch reused := common(h.Reusable, c.MustInclude); {
		case h.Steps >= len(steps), steps[h.Steps].GPUs != c.Size, reused != min(len(h.Reusable), c.Size):
		case reused > 0:
			return []*corev1.Pod{pod} // no other pod could be given these
		default:
			found = append(found, pod)
		}
	}
	return found
}

func (l *Ledger) admission(c Call, candidates []*corev1.Pod) Admission {
	a := Admission{call: c, Candidates: candidates}
	if len(candidates) == 1 {
		a.Pod, a.Holder = candidates[0], l.holder(candidates[0])
		a.Holder = a.Holder.withListed(gpupod.Steps(a.Pod), c.Listing[a.Holder.Key()])
	}
	return a
}

// withOthers brings Held and Live up to date.
func (l *Ledger) withOthers(a Admission) Admission {
	a.Held, a.Live = map[types.NamespacedName][]string{}, map[*corev1.Pod][]string{}
	for uid, h := range l.holders {
		if uid != a.Holder.UID {
			a.Held[h.Key()] = append(a.Held[h.Key()], h.GPUs...)
		}
	}
	for name, devices := range a.call.Listing {
		for _, uuids := range devices {
			a.Held[name] = append(a.Held[name], without(uuids, a.Holder.GPUs)...)
		}
	}
	for _, pod := range l.pods {
		if gpupod.Live(pod) {
			a.Live[pod] = l.holders[pod.UID].GPUs
		}
	}
	return a
}

// releaseEnded drops the holders whose end the kubelet knows of before our watch does. Neither sign is
// enough alone: a kubelet can offer GPUs that are in use, and one that has just restarted lists too few pods.
func (l *Ledger) releaseEnded(c Call) {
	maps.DeleteFunc(l.holders, func(_ types.UID, h Holder) bool {
		devices, listed := c.Listing[h.Key()]
		return c.Listing != nil && common(h.GPUs, c.Available) > 0 && (!listed || h.Listed && len(devices) == 0)
	})
}

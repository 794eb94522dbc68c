package search

import (
	"cmp"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	// parkedFor is how long kube-scheduler leaves an unschedulable pod alone if no event bears on it.
	parkedFor = 5 * time.Minute
	// errorBackoff follows an attempt that ended in an error.
	errorBackoff = time.Second
)

// schedulingQueue models kube-scheduler's. It has an entry for each pod that has been tried.
type schedulingQueue map[types.UID]*queueEntry

type queueEntry struct {
	triedAt, retryAt time.Time
	// refusedByExtender is true if the extender refused a node. Any event then requeues the pod.
	refusedByExtender bool
	// needsPods is true if a pod that is bound elsewhere could make it fit.
	needsPods bool
	// needsDevices is true if the pod has a ResourceClaim.
	needsDevices bool
	// failed is true if the attempt ended in an error. No event shortens that backoff.
	failed bool
}

// pop returns the next pod to try, or nil.
func (q schedulingQueue) pop(pods []*pod, clock *clock) (next *pod) {
	queuedAt := func(p *pod) time.Time {
		if q[p.UID] == nil {
			return p.created
		}
		return q[p.UID].triedAt
	}
	for _, p := range where(pods, (*pod).isPending) {
		if q[p.UID] != nil && !clock.reached(q[p.UID].retryAt) {
			continue
		}
		if next == nil || cmp.Or(cmp.Compare(next.priority(), p.priority()), queuedAt(p).Compare(queuedAt(next))) < 0 {
			next = p
		}
	}
	return next
}

func (q schedulingQueue) park(p *pod, refusedByExtender bool) {
	q[p.UID] = &queueEntry{
		triedAt: time.Now(), retryAt: time.Now().Add(parkedFor),
		refusedByExtender: refusedByExtender, needsPods: len(p.affinity)+len(p.spreads) > 0,
		needsDevices: p.claim != nil,
	}
}

func (q schedulingQueue) backOff(p *pod) {
	q[p.UID] = &queueEntry{triedAt: time.Now(), retryAt: time.Now().Add(errorBackoff), failed: true}
}

// see requeues the pods that an event bears on.
func (q schedulingQueue) see(e event) {
	for uid, entry := range q {
		if !entry.failed && entry.isRequeuedBy(e, uid) {
			entry.retryAt = time.Now()
		}
	}
}

func (entry *queueEntry) isRequeuedBy(e event, uid types.UID) bool {
	old, _ := e.old.(*corev1.Pod)
	next, _ := e.next.(*corev1.Pod)
	switch {
	case old == nil && next == nil:
		return entry.mayGetRoomFrom(e)
	case old == nil:
		return false
	case next == nil:
		return old.Spec.NodeName != "" || old.Status.NominatedNodeName != ""
	case old.Status.NominatedNodeName != "" && old.Status.NominatedNodeName != next.Status.NominatedNodeName:
		return next.UID != uid
	case next.Spec.NodeName != "":
		return entry.refusedByExtender || entry.needsPods
	}
	// None of kube-scheduler's own filters reads annotations, so a pod that only those refused stays parked.
	return next.UID == uid && entry.refusedByExtender && !maps.Equal(old.Annotations, next.Annotations)
}

// mayGetRoomFrom is for an event that is not about a pod.
func (entry *queueEntry) mayGetRoomFrom(e event) bool {
	switch object := e.object().(type) {
	case *corev1.Node:
		isUncordoned := e.next != nil && !object.Spec.Unschedulable
		return isUncordoned || entry.refusedByExtender || entry.needsPods
	case *resourcev1.DeviceClass:
		return entry.needsDevices || entry.refusedByExtender
	case *resourcev1.ResourceClaim:
		return e.next == nil && (entry.needsDevices || entry.refusedByExtender)
	}
	return false
}

func TestAParkedPodIsRetriedOnlyForWhatRefusedIt(t *testing.T) {
	waiter := lab.Pod("waiter", 4)
	waiter.UID = "waiter"
	annotated := waiter.DeepCopy()
	annotated.Annotations = map[string]string{queueAnnotation: "Place 1"}
	running := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n0"}}
	open := &corev1.Node{}
	cordoned := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}

	for name, test := range map[string]struct {
		event
		retriesAfterOwnFilters bool
	}{
		"its annotations change": {event{waiter, annotated}, false},
		"a pod is bound":         {event{&corev1.Pod{}, running}, false},
		"a node is cordoned":     {event{open, cordoned}, false},
		"a DeviceClass changes":  {event{next: &resourcev1.DeviceClass{}}, false},
		"a node is uncordoned":   {event{cordoned, open}, true},
		"a running pod has gone": {event{old: running}, true},
	} {
		byOwnFilters := queueEntry{}
		if byOwnFilters.isRequeuedBy(test.event, waiter.UID) != test.retriesAfterOwnFilters {
			t.Errorf("when %s, want a retry of a pod that found too few GPUs: %v", name, test.retriesAfterOwnFilters)
		}
		byExtender := queueEntry{refusedByExtender: true}
		if !byExtender.isRequeuedBy(test.event, waiter.UID) {
			t.Errorf("when %s, a pod that the extender refused is not retried", name)
		}
	}
}

package search

import (
	"cmp"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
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
		return mayMakeRoom(e)
	case old == nil:
		return false
	case next == nil:
		return old.Spec.NodeName != "" || old.Status.NominatedNodeName != ""
	case old.Status.NominatedNodeName != "" && old.Status.NominatedNodeName != next.Status.NominatedNodeName:
		return next.UID != uid
	case next.Spec.NodeName != "":
		return entry.refusedByExtender || entry.needsPods
	}
	return next.UID == uid && entry.refusedByExtender && !maps.Equal(old.Annotations, next.Annotations)
}

// mayMakeRoom is for an event that is not about a pod.
func mayMakeRoom(e event) bool {
	switch e.object().(type) {
	case *corev1.Node, *resourcev1.DeviceClass:
		return true
	case *resourcev1.ResourceClaim:
		return e.next == nil
	}
	return false
}

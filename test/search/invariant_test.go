package search

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// invariant watches a story for breaches of one part of the promise, and counts the situations that put it to the test.
type invariant interface {
	// bound and deleted follow a pod's binding, and the start of its grace period.
	bound(*pod)
	deleted(*pod)
	// disrupted is told of victims while they still have their GPUs.
	disrupted(disruption)
	// restarted follows a restart of the extender.
	restarted()
	// check is called whenever nothing more happens without time passing.
	check()
}

func newInvariants(w *world) []invariant {
	return []invariant{
		&soundSets{world: w},
		&boundedWait{world: w, waits: map[*pod]*wait{}},
		&steadyDeadlines{world: w},
		&neededVictims{world: w},
		&keptIslands{world: w},
	}
}

// indifferent gives an invariant the methods for which it has no use.
type indifferent struct{}

func (indifferent) bound(*pod)           {}
func (indifferent) deleted(*pod)         {}
func (indifferent) disrupted(disruption) {}
func (indifferent) restarted()           {}
func (indifferent) check()               {}

// disruption is victims that are taken for a pod.
type disruption struct {
	pod     *pod
	victims []*pod
	// proposed has kube-scheduler's own choices if it preempts, and is nil if the extender evicts.
	proposed []candidate
}

// situation is something that the search has to bring about, or else an invariant would hold for want of a test.
type situation string

// situations lists all that were declared with [mustOccur].
var situations []situation

func mustOccur(s situation) situation {
	situations = append(situations, s)
	return s
}

func (t *trace) countIf(occurred bool, s situation) {
	if occurred {
		t.counts[s]++
	}
}

func (w *world) check() {
	w.readReservations()
	for _, i := range w.invariants {
		i.check()
	}
}

func (w *world) checkPodUpdate(old, next *corev1.Pod) {
	p := w.podByUID(string(next.UID))
	if p == nil {
		return
	}
	if next.ResourceVersion == strconv.Itoa(maxWrites) {
		w.endRestless(p)
	}
	isBound := old.Spec.NodeName != next.Spec.NodeName
	if isBound {
		w.readReservations()
	}
	for _, i := range w.invariants {
		if isBound {
			i.bound(p)
		}
		if old.DeletionTimestamp == nil && next.DeletionTimestamp != nil {
			i.deleted(p)
		}
	}
}

// endRestless ends a story in which a pod is written without end. A reservation that comes and goes with every plan is
// a known cause, of which the promise says nothing.
func (w *world) endRestless(p *pod) {
	if w.reservationChanges > maxWrites/2 {
		w.flapped = true
		return
	}
	w.violate(comesToRest, "%v has been written %d times", p, maxWrites)
}

func (w *world) checkEvictions() {
	for _, d := range w.server.disruptions {
		w.checkDisruption(d)
	}
	w.server.disruptions = nil
	if len(w.server.evicted) > 0 {
		w.violate("every eviction is for a pod", "no Event says for which pod %v went", w.server.evicted)
	}
}

func (w *world) checkDisruption(d disruption) {
	for _, victim := range d.victims {
		victim.isVictim = true
	}
	w.readReservations()
	for _, i := range w.invariants {
		i.disrupted(d)
	}
}

func (w *world) readReservations() {
	current := w.product.reservations()
	if !slices.Equal(current, w.reservations) {
		w.logf("the reservations are %v", current)
		w.reservationChanges++
		w.stayAwake()
	}
	w.reservations = current
}

package search

import (
	"fmt"
	"slices"
	"strconv"
	"time"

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
		&soundReservations{world: w},
		&boundedStalls{world: w, stalls: map[owner]*stall{}},
		&boundedRoom{world: w, gangs: map[*workload]*gangLife{}},
		&steadyReservations{world: w},
		&wholeGangs{world: w, looseAt: map[*workload]time.Time{}},
		&promptGangs{world: w, hadVictims: map[*workload]bool{}},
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

// countOnce is for a situation that lasts through many checks of a story.
func (t *trace) countOnce(occurred bool, s situation) { t.countIf(occurred && t.counts[s] == 0, s) }

func (w *world) check() {
	w.readReservations()
	w.toleratedBefore = w.tolerated
	w.tolerated = map[breach]time.Time{}
	for _, i := range w.invariants {
		i.check()
	}
}

// breach is a state that a rule allows only for a while. The subject tells it from others of the same rule.
type breach struct {
	rule    string
	subject any
}

// tolerate reports a violation once every check has found the breach for the limit, and the slack beyond it.
func (w *world) tolerate(b breach, limit time.Duration, format string, args ...any) {
	since, isKnown := w.toleratedBefore[b]
	if !isKnown {
		since = time.Now()
		w.stayAwake()
	}
	w.tolerated[b] = since
	if w.isOverdue(since.Add(limit)) {
		w.violate(b.rule, "for %v, %s", time.Since(since).Round(time.Second), fmt.Sprintf(format, args...))
	}
}

// isOverdue reports whether a time and the slack after it have passed. It keeps the extender planning in between.
func (w *world) isOverdue(due time.Time) bool {
	if !w.reached(due) {
		return false
	}
	if w.reached(due.Add(slack)) {
		return true
	}
	w.stayAwake()
	return false
}

func (w *world) checkPodUpdate(old, next *corev1.Pod) {
	p := w.podByUID(string(next.UID))
	if p == nil {
		return
	}
	if next.ResourceVersion == strconv.Itoa(maxWrites) {
		w.violate(comesToRest, "%v has been written %d times", p, maxWrites)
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
	current := w.currentReservations()
	if !slices.Equal(current, w.reservations) {
		w.logf("the reservations are %v", current)
		w.stayAwake()
	}
	w.reservations = current
}

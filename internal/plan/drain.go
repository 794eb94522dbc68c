package plan

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// A drain that has lasted for patience moves to a set that should be free in half the time.
const patience = time.Hour

// drain aims a hold at the set that should be free soonest, if the waiter may have one.
func (q *queue) drain(l *like, pod *snapshot.Pending) snapshot.Reservation {
	// A set of one GPU needs no draining, and a nominee's set is held already.
	if q.HoldAfter.Off || pod.GPUs < 2 || l.hopeless || q.Clearing(pod.Nomination) {
		return snapshot.Reservation{}
	}
	old := pod.Reservation
	if !old.IsFilling() {
		old = snapshot.Reservation{}
	}
	// Against its equals a pod begins to hold only if links are all that it lacks. Anything more lengthens the mean
	// wait. It then goes on, since its own hold drives others onto the GPUs that made up its count.
	equals := l.linkedOnly && (l.unlinked || old.BlocksSamePriority) && q.Now.Sub(pod.WaitingSince) >= q.HoldAfter.Wait
	if !equals && (pod.Priority <= q.LowestPriority || q.drains > 0 && q.mayIdle < pod.GPUs-1) {
		return snapshot.Reservation{}
	}

	best, found := q.nearest(l, equals)
	if kept, ok := q.resume(l, old, equals); ok && (!found || !q.clearlyNearer(best, kept, old.Since)) {
		best = kept
	} else if old.Since = q.Now; !found {
		return snapshot.Reservation{}
	}
	if q.drains++; q.drains > 1 {
		q.mayIdle -= q.idles(best)
	}
	n := q.Nodes[best.node]
	equals = equals || onlyVictims(pod.Pod, n, best.gpus)
	return snapshot.Reservation{
		Reason: snapshot.ReasonQueue, Node: n.Name, GPUs: best.gpus, BlocksSamePriority: equals, Since: old.Since,
	}
}

// onlyVictims reports whether all holders of the GPUs are leaving, and could be doing so for the pod. They are then
// kept as a nominee's are, since a restart of the extender or an error in kube-scheduler can lose a nomination.
func onlyVictims(pod *snapshot.Pod, n *snapshot.Node, gpus topology.Set) bool {
	return pod.Preempts && !slices.ContainsFunc(n.Holders, func(h snapshot.Holder) bool {
		return h.GPUs&gpus != 0 && (!h.Terminating || h.Priority >= pod.Priority)
	})
}

// clearlyNearer cannot go on being true by the first rule, so a drain is not given up again and again.
// The second gets it away from a pod that never ends.
func (q *queue) clearlyNearer(other, kept target, since time.Time) bool {
	return other.busy < kept.busy && other.left < kept.left || q.Now.Sub(since) >= patience && 2*other.left < kept.left
}

// idles returns the most GPUs that a drain leaves idle, beyond those that are held already.
// Under a Topology Manager it closes the node.
func (q *queue) idles(t target) int {
	n := q.Nodes[t.node]
	if n.NUMA.Policy != "" {
		t.gpus = n.Healthy
	}
	return min(t.gpus.Len()-1, (t.gpus &^ held(n)).Len())
}

// held returns the GPUs that are reserved for earlier waiters and for moves.
func held(n *snapshot.Node) (gpus topology.Set) {
	for _, r := range n.Reservations {
		if r.Reason == snapshot.ReasonQueue || r.Reason == snapshot.ReasonMove {
			gpus |= r.GPUs
		}
	}
	return gpus
}

// resume returns the target of the waiter's last drain, if that is still of use. It outlasts a short outage.
func (q *queue) resume(l *like, old snapshot.Reservation, equals bool) (target, bool) {
	i, known := q.Index(old.Node)
	if !known || q.Nodes[i].Allocator == nil {
		return target{}, false
	}
	t, ok := q.aim(i, old.GPUs, l.cycle.Pod.GPUs)
	return t, ok && q.available(l, t, equals) && q.frees(l, t, snapshot.AfterTermination.AfterOutage())
}

// nearest never comes back to a target, since no hold is taken back within a plan.
func (q *queue) nearest(l *like, equals bool) (target, bool) {
	for l.firstTarget < len(q.targetsOf(l)) && !q.available(l, l.targets[l.firstTarget], true) {
		l.firstTarget++
	}
	for l.nextTarget = max(l.nextTarget, l.firstTarget); l.nextTarget < len(l.targets); l.nextTarget++ {
		if t := l.targets[l.nextTarget]; q.available(l, t, equals) && q.frees(l, t, snapshot.AfterTermination) {
			return t, true
		}
	}
	return target{}, false
}

// available reports whether the holds so far, and their limit, leave the target to the waiter.
// An equal's drain that is only against lower priorities yields to one against equals, as it does to any equal.
func (q *queue) available(l *like, t target, equals bool) bool {
	n := q.Nodes[t.node]
	if !equals && t.gpus&held(n) != 0 {
		return false
	}
	return (q.drains == 0 || q.idles(t) <= q.mayIdle) && t.gpus&(l.cycle.ReservedForOthers(n)|q.beingCleared(n)) == 0
}

// frees reports whether a pod by itself would start on the target. A set that is free, and gave no turn, is of no use.
func (q *queue) frees(l *like, t target, view snapshot.View) bool {
	return !q.Nodes[t.node].Free.Contains(t.gpus) && suits(l, q.Nodes[t.node], t.gpus, view)
}

// suits reports whether the waiter would start on the GPUs in a view, once their holders have ended.
func suits(l *like, n *snapshot.Node, gpus topology.Set, view snapshot.View) bool {
	c := l.cycle
	leaving := slices.DeleteFunc(slices.Clone(n.Holders), func(h snapshot.Holder) bool { return h.GPUs&gpus == 0 })
	if l.doubt.bars(n) || !c.Filter(n, view.Without(leaving...)).OK() {
		return false
	}
	drained := n.For(c.Request)
	drained.Free, drained.Fault = gpus&drained.Healthy, ""
	return new(c.Fit(drained)).Fits()
}

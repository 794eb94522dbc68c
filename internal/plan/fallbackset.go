package plan

import "github.com/gpu-islands/gpu-islands/internal/snapshot"

// A pod that waits for links leaves free the GPUs that stock Kubernetes would have given it. If a pod of lower priority
// took those, the waiter would have to preempt, and somebody would be evicted for the sake of its links. So they are
// reserved against lower priorities, as its fallback set.

// needsFallbackSet reports whether the waiter would take victims if it lost the GPUs on which it could start.
func (q *queue) needsFallbackSet(w Waiter) bool {
	pod := w.Pending
	waitsByDefault := !w.Wait.Until.IsZero() && w.Fallback == "" && !pod.MaxWait.IsSet
	hasItsSet := w.Reservation.Ready || !w.Reservation.Until.IsZero() || q.Clearing(pod.Nomination)
	return waitsByDefault && !hasItsSet && pod.Preempts && pod.Priority > q.LowestPriority
}

// fallbackSet returns a reservation on free GPUs without links that no earlier waiter has, if there are any.
// It looks first on the node of the waiter's own reservation, so that the two can overlap.
func (q *queue) fallbackSet(w Waiter) snapshot.Reservation {
	l := q.likeOf(fallenBack(w.Pending.Pod), w.Pending)
	on := func(n *snapshot.Node) snapshot.Reservation {
		devices := l.cycle.Devices(n)
		devices.Free &^= q.clearedByMoves(n) // under stock Kubernetes those would not be free
		for _, earlier := range n.Reservations {
			if isOfWaiter(earlier) {
				devices.Free &^= earlier.GPUs
			}
		}
		verdict := l.cycle.Fit(devices)
		if verdict.Choice.GPUs == 0 || !l.cycle.Filter(n, snapshot.Now).OK() {
			return snapshot.Reservation{}
		}
		return snapshot.Reservation{Reason: snapshot.ReasonFallback, Node: n.Name, GPUs: verdict.Choice.GPUs}
	}
	if r := on(q.Node(w.Reservation.Node)); r.Exists() {
		return r
	}
	// No reservation is taken back within a plan, so the search resumes where it stopped.
	for ; l.nextFallback < len(q.Nodes); l.nextFallback++ {
		if r := on(q.Nodes[l.nextFallback]); r.Exists() {
			return r
		}
	}
	return snapshot.Reservation{}
}

package plan

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// turnTime is kube-scheduler's longest back-off, and 5 s more. A waiter that has not taken its set by then
	// has a reason that only kube-scheduler knows.
	turnTime = 15 * time.Second
	// lostFor is how long its like then get no hold on that node. They may still take what is open to all.
	lostFor = 5 * time.Minute
	// After manyLost turns the reason is unlikely to lie in the nodes, and its like pause on all of them. The pause
	// begins at lostFor, and doubles with each further turn, up to mostLost.
	manyLost, mostLost = 3, 7
)

// turnRuns reports whether the time of a turn on the node runs. It does not while victims are leaving the node, since
// kube-scheduler then counts both them and their nominees, and may find no room.
func (q *queue) turnRuns(node string) bool {
	clearing := func(nominee *snapshot.Pending) bool { return q.Clearing(nominee.Nomination) }
	return !q.Standby && !slices.ContainsFunc(q.Node(node).Nominees, clearing)
}

// lostTurns adds a turn whose time is over to the waiter's.
func (q *queue) lostTurns(pod *snapshot.Pending) []snapshot.ExpiredReservation {
	if turn := pod.Reservation; !turn.Ready || !q.turnRuns(turn.Node) || q.Now.Sub(turn.Since) < turnTime {
		return pod.Expired
	}
	if gang := q.GangOf(pod.Pod); gang != nil && !q.turnIsOver(pod, gang) {
		return pod.Expired
	}
	lost := append(slices.Clip(pod.Expired), snapshot.ExpiredReservation{Node: pod.Reservation.Node, At: q.Now})
	return lost[max(len(lost)-mostLost, 0):]
}

// doubt is what the lost turns of all pods of one shape come to.
type doubt struct {
	// barred tells by a node's name whether a turn was lost there of late. It is false for one that has a hold.
	barred map[string]bool
	// last is the time of the latest loss. many is true if one pod has had manyLost.
	last         time.Time
	many, paused bool
	// attempt is the latest since then, if any. Its nodes pass kube-scheduler's filters, so they need no pause.
	attempt *snapshot.Attempt
}

func (d *doubt) bars(n *snapshot.Node) bool {
	if d == nil {
		return false
	}
	if barred, known := d.barred[n.Name]; known {
		return barred
	}
	return d.paused && (d.attempt == nil || !d.attempt.WasFeasible(n))
}

func (d *doubt) isRecent(now time.Time) bool {
	return d != nil && (d.paused || now.Sub(d.last) < lostFor)
}

func (q *queue) findDoubts(waiters []*snapshot.Pending) {
	for _, pod := range waiters {
		lost := q.lostTurns(pod)
		if len(lost) == 0 {
			continue
		}
		shape, last := q.ShapeOf(pod.Pod), lost[len(lost)-1].At
		if q.doubts[shape] == nil {
			q.doubts[shape] = &doubt{barred: map[string]bool{}}
		}
		d := q.doubts[shape]
		for _, turn := range lost {
			if q.Now.Sub(turn.At) < lostFor {
				d.barred[turn.Node] = true
			}
		}
		if len(lost) >= manyLost {
			d.many, d.paused = true, d.paused || q.Now.Sub(last) < lostFor<<(min(len(lost), mostLost)-manyLost)
		}
		if last.After(d.last) {
			d.last = last
		}
	}
	if len(q.doubts) == 0 {
		return
	}
	for _, pod := range waiters {
		if d := q.doubts[q.ShapeOf(pod.Pod)]; d != nil {
			d.note(pod)
		}
	}
}

// note takes in what speaks for the shape.
func (d *doubt) note(pod *snapshot.Pending) {
	if node := pod.Reservation.Node; node != "" && !d.barred[node] {
		d.barred[node] = false
	}
	if a := pod.Attempt; a != nil && a.At.After(d.last) && (d.attempt == nil || a.At.After(d.attempt.At)) {
		d.attempt = a
	}
}

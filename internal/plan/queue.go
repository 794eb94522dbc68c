package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// queue is a plan in the making. Its snapshot is a copy that has, of the waiters' reservations, only those so far.
type queue struct {
	snapshot.Snapshot
	// changed lists the waiters' reservations so far, in their order.
	changed []snapshot.Reservation
	likes   map[likeKey]*like
	needs   map[string]*need
	doubts  map[snapshot.ShapeID]*doubt
	// drains counts them so far. mayIdle is how many GPUs further ones may still leave idle.
	drains, mayIdle int
	// capacity counts the GPUs of all nodes.
	capacity int
	// hasDRA is true if a DRA driver serves any of them.
	hasDRA bool

	// antiAffinities completes the shapes by which waiters are told apart.
	antiAffinities snapshot.AntiAffinities
	// leaving has the workloads for which a set is kept.
	leaving map[snapshot.WorkloadID]bool
	// rivals tells which waiters compete for linked sets, and rivalsOfSize counts them. sets has those of each shape.
	rivals       map[snapshot.PodID]bool
	rivalsOfSize map[int]int
	sets         map[snapshot.ShapeID]*linkedSets

	// Gangs that are alike share their feasibility, and a lack of room that preemption or draining would not cure.
	feasible        map[string]feasibility
	noRoom, noDrain map[string]bool
	areasOf         map[string][]snapshot.TopologyDomain
	// stalled has the gangs with a waiting member. Those of their pods that run will not end before it starts.
	stalled      map[snapshot.GangID]bool
	gangPreempts bool
}

func newQueue(s *snapshot.Snapshot, waiters []*snapshot.Pending) *queue {
	q := &queue{
		Snapshot: *s, likes: map[likeKey]*like{}, needs: map[string]*need{}, doubts: map[snapshot.ShapeID]*doubt{},
		feasible: map[string]feasibility{}, noRoom: map[string]bool{}, noDrain: map[string]bool{},
		areasOf: map[string][]snapshot.TopologyDomain{}, antiAffinities: s.AntiAffinities(),
		leaving: map[snapshot.WorkloadID]bool{},
		rivals:  map[snapshot.PodID]bool{}, rivalsOfSize: map[int]int{}, sets: map[snapshot.ShapeID]*linkedSets{},
	}
	q.Nodes, q.First = slices.Clone(s.Nodes), nil
	gpus := 0
	for i, n := range q.Nodes {
		if len(n.Reservations) > 0 {
			q.Nodes[i] = n.WithReservations(slices.DeleteFunc(slices.Clone(n.Reservations), isOfWaiter))
		}
		for _, r := range n.Reservations {
			if r.Reason == snapshot.ReasonReplacement {
				q.leaving[r.Owner.Workload] = true
			}
		}
		q.hasDRA = q.hasDRA || n.DRA
		if q.capacity += max(n.Capacity, n.Healthy.Len()); n.Allocator != nil {
			gpus += n.Healthy.Len()
		}
	}
	q.mayIdle = gpus * s.HoldLimit / 100
	q.findDoubts(waiters)
	q.stalled = map[snapshot.GangID]bool{}
	for _, pod := range waiters {
		if gang := q.GangOf(pod.Pod); gang != nil && len(gang.Placed)+gang.Others < gang.Size {
			q.stalled[gang.ID] = true
		}
	}
	return q
}

// isOfWaiter reports whether the reservation is one that each plan makes anew.
func isOfWaiter(r snapshot.Reservation) bool {
	return r.Reason == snapshot.ReasonQueue || r.Reason == snapshot.ReasonFallback
}

// reserve keeps the GPUs from the waiters that follow.
func (q *queue) reserve(pod *snapshot.Pod, r snapshot.Reservation) {
	if !r.Exists() {
		return
	}
	i, _ := q.Index(r.Node)
	r.Owner = pod
	q.Nodes[i] = q.Nodes[i].WithReservations(append(slices.Clip(q.Nodes[i].Reservations), r))
	q.changed = append(q.changed, r)
	if r.Ready {
		q.setRival(pod, false)
	}
}

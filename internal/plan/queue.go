package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// queue is a plan in the making. Its snapshot is a copy that has only the holds of moves, and of the waiters so far.
type queue struct {
	placement.Snapshot
	// changed lists the holds so far, in their order.
	changed []placement.Hold
	likes   map[likeKey]*like
	needs   map[string]*need
	doubts  map[placement.ShapeID]*doubt
	// drains counts them so far. mayIdle is how many GPUs further ones may still leave idle.
	drains, mayIdle int
	// capacity counts the GPUs of all nodes.
	capacity int
	// hasDRA is true if a DRA driver serves any of them.
	hasDRA bool

	// Gangs that are alike share their prospect, and a lack of room that preemption or draining would not cure.
	prospects       map[string]prospect
	noRoom, noDrain map[string]bool
	areasOf         map[string][]placement.Area
	// stalled has the gangs with a waiting member. Those of their pods that run will not end before it starts.
	stalled      map[placement.GangID]bool
	gangPreempts bool
}

func newQueue(s *placement.Snapshot, waiters []*placement.Pending) *queue {
	q := &queue{
		Snapshot: *s, likes: map[likeKey]*like{}, needs: map[string]*need{}, doubts: map[placement.ShapeID]*doubt{},
		prospects: map[string]prospect{}, noRoom: map[string]bool{}, noDrain: map[string]bool{},
		areasOf: map[string][]placement.Area{},
	}
	q.Nodes, q.First = slices.Clone(s.Nodes), nil
	gpus := 0
	for i, n := range q.Nodes {
		if len(n.Holds) > 0 {
			q.Nodes[i] = n.WithHolds(slices.DeleteFunc(slices.Clone(n.Holds), notReserved))
		}
		q.hasDRA = q.hasDRA || n.DRA
		if q.capacity += max(n.Capacity, n.Healthy.Len()); n.Allocator != nil {
			gpus += n.Healthy.Len()
		}
	}
	q.mayIdle = gpus * s.HoldLimit / 100
	q.findDoubts(waiters)
	q.stalled = map[placement.GangID]bool{}
	for _, pod := range waiters {
		if gang := q.GangOf(pod.Pod); gang != nil && len(gang.Placed)+gang.Others < gang.Size {
			q.stalled[gang.ID] = true
		}
	}
	return q
}

func notReserved(h placement.Hold) bool { return h.Kind != placement.Reserved }

// hold keeps the GPUs from the waiters that follow.
func (q *queue) hold(pod *placement.Pod, hold placement.Hold) {
	if hold.Kind == "" {
		return
	}
	i, _ := q.Index(hold.Node)
	hold.For = pod
	q.Nodes[i] = q.Nodes[i].WithHolds(append(slices.Clip(q.Nodes[i].Holds), hold))
	if hold.Kind == placement.Turn {
		q.Nodes[i].Spare = q.Nodes[i].Spare.Less(pod.Requests)
	}
	q.changed = append(q.changed, hold)
}

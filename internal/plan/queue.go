package plan

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// queue is a plan in the making. Its snapshot is a copy that has only the holds of the waiters so far.
type queue struct {
	placement.Snapshot
	// changed lists the indexes of the nodes that have got a hold, in that order.
	changed []int
	likes   map[likeKey]*like
	needs   map[string]*need
	doubts  map[placement.ShapeID]*doubt
	// drains counts them so far. mayIdle is how many GPUs further ones may still leave idle.
	drains, mayIdle int
}

func newQueue(s *placement.Snapshot, waiters []*placement.Pending) *queue {
	q := &queue{
		Snapshot: *s, likes: map[likeKey]*like{}, needs: map[string]*need{}, doubts: map[placement.ShapeID]*doubt{},
	}
	q.Nodes, q.First = slices.Clone(s.Nodes), nil
	gpus := 0
	for i, n := range q.Nodes {
		if len(n.Holds) > 0 {
			q.Nodes[i] = n.WithHolds(nil)
		}
		if n.Allocator != nil {
			gpus += n.Healthy.Len()
		}
	}
	q.mayIdle = gpus * s.HoldLimit / 100
	q.findDoubts(waiters)
	return q
}

// hold keeps the GPUs from the waiters that follow.
func (q *queue) hold(pod *placement.Pending, hold placement.Hold) {
	if hold.Kind == "" {
		return
	}
	i, _ := q.Index(hold.Node)
	hold.For = pod.Pod
	q.Nodes[i] = q.Nodes[i].WithHolds(append(slices.Clip(q.Nodes[i].Holds), hold))
	if hold.Kind == placement.Turn {
		q.Nodes[i].Spare = q.Nodes[i].Spare.Less(pod.Requests)
	}
	q.changed = append(q.changed, i)
}

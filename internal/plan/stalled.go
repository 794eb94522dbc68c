package plan

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// stalledAfter is how long a waiter has to take a driver's GPUs before it counts as stalled.
const stalledAfter = 2 * time.Second

// watchOffer is for GPUs that a waiter has had since the given time. While an allocation is being stored,
// kube-scheduler counts both its own pick and ours as taken. It parks a pod that finds too few in that moment.
func (p *Plan) watchOffer(q *queue, n *snapshot.Node, since time.Time) {
	p.Stalled = p.Stalled || n.DRA && !q.Standby && q.Now.Sub(since) >= stalledAfter
}

// watchTurn is for a waiter that kube-scheduler should be trying now.
func (p *Plan) watchTurn(q *queue, hold snapshot.Reservation) {
	if q.hasDRA && hold.Ready {
		p.watchOffer(q, q.Node(hold.Node), hold.Since)
	}
}

package cache

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// vacate keeps the set of a pod that has gone, given its last version. That may be the first to show it leaving.
func (c *Cache) vacate(last *Pod) {
	parts := c.nodes[last.node]
	if parts == nil || parts.pods[last.pod.ID] == nil || !last.pod.Service || parts.pods[last.pod.ID].pod.GPUs < 2 {
		return
	}
	if !last.pod.Preempted && parts.forced[last.pod.ID] == nil { // or else its stand-in keeps the set for now
		c.keepForReplacement(last.node, last.pod.ID)
	}
}

// keepForReplacement reserves the set of a holder that goes now, if it has a [snapshot.Snapshot.Handover].
func (c *Cache) keepForReplacement(node string, id snapshot.PodID) {
	n := c.snapshot().Node(node)
	holder := n.Holder(id)
	if holder.Pod == nil {
		return
	}
	if r := c.last.Handover(n, holder, time.Now()); r.Exists() {
		c.reserve(n.Name, ownedBy(r.Owner.ID), r)
		c.vacated[n.Name] = true
	}
}

// expireHandovers ends those whose time is over. One lasts for as long as a replacement is about to start on the set,
// since kube-scheduler may back off for longer, and a gang's other predecessors may take longer to go.
func (c *Cache) expireHandovers(now time.Time) {
	for node := range c.vacated {
		table := c.nodes[node].reservations
		isVacated := func(r snapshot.Reservation) bool { return r.Reason == snapshot.ReasonReplacement }
		isOver := func(vacated snapshot.Reservation) bool {
			takesOver := func(r snapshot.Reservation) bool {
				isDue := r.Ready || now.Before(r.Until)
				return r.IsPlanned() && isDue && vacated.IsFor(r.Owner) && r.GPUs&vacated.GPUs != 0
			}
			return isVacated(vacated) && !now.Before(vacated.Until) && !slices.ContainsFunc(table, takesOver)
		}
		if slices.ContainsFunc(table, isOver) {
			c.releaseAll(node, isOver)
			c.reserve(node, isOver)
		}
		if !slices.ContainsFunc(c.nodes[node].reservations, isVacated) {
			delete(c.vacated, node)
		}
	}
}

package cache

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// addHandovers reserves the sets of a node's service pods that are terminating or have just gone.
func (c *Cache) addHandovers(n *snapshot.Node) {
	n.Reservations = append(n.Reservations, c.vacated[n.Name]...)
	for _, h := range n.Holders {
		if !h.Terminating {
			continue
		}
		if r := c.last.Handover(n, h, h.GoneBy); r.Exists() {
			n.Reservations = append(n.Reservations, r)
		}
	}
}

// vacate keeps the set of a pod that has gone, given its last version. That may be the first to show it leaving.
func (c *Cache) vacate(last *Pod) {
	parts := c.nodes[last.node]
	if parts == nil || parts.pods[last.pod.ID] == nil || !last.pod.Service || parts.pods[last.pod.ID].pod.GPUs < 2 {
		return
	}
	n := c.snapshot().Node(last.node)
	r := c.last.Handover(n, n.Holder(last.pod.ID), time.Now())
	if r.Exists() && !last.pod.Preempted {
		c.vacated[n.Name] = append(c.vacated[n.Name], r)
	}
}

// expireHandovers ends those whose time is over. One lasts for as long as a replacement has its turn on the set,
// since kube-scheduler may back off for longer than the set is kept.
func (c *Cache) expireHandovers(now time.Time) {
	for name, vacated := range c.vacated {
		isOver := func(r snapshot.Reservation) bool {
			claims := func(p *snapshot.Pending) bool {
				turn := p.Reservation
				return r.IsFor(p.Pod) && turn.Ready && turn.Node == name && turn.GPUs&r.GPUs != 0
			}
			return !now.Before(r.Until) && !slices.ContainsFunc(c.nodes[name].pending, claims)
		}
		for _, r := range vacated {
			if isOver(r) {
				c.release(r)
			}
		}
		c.vacated[name] = slices.DeleteFunc(vacated, isOver)
		if len(c.vacated[name]) == 0 {
			delete(c.vacated, name)
		}
	}
}

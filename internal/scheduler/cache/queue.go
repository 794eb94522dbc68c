package cache

import (
	"math"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// lowestLasts is how long the lowest priority may outlast its pods, which come and go.
const lowestLasts = time.Minute

// Apply takes over the holds of a plan that was made on the given snapshot.
func (c *Cache) Apply(planned *snapshot.Snapshot, changes snapshot.Changes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// What has come free on a node that has changed meanwhile stays for the next plan.
	current := c.snapshot()
	for _, n := range planned.Nodes {
		if n.FreedSinceLastPlan != 0 && current.Node(n.Name) == n {
			c.edit(n.Name).unplanned = 0
		}
	}
	c.applyGangs(changes.Gangs)
	for id, queued := range changes.Pods {
		if old := c.pending[id]; old != nil {
			c.update(old.Pod, func(p *snapshot.Pending) { p.Queued = queued })
		} else {
			c.release(queued.Reservation)
		}
	}
	if time.Since(c.lowestSeen) > lowestLasts {
		c.last.LowestPriority, c.lowestSeen = lowestPriority(current), time.Now()
	}
}

func lowestPriority(s *snapshot.Snapshot) int32 {
	lowest := int32(math.MaxInt32)
	for _, pod := range s.Pending {
		lowest = min(lowest, pod.Priority)
	}
	for _, n := range s.Nodes {
		for _, holder := range n.Holders {
			lowest = min(lowest, holder.Priority)
		}
	}
	return lowest
}

// release keeps what was held for a pod from the others, until a plan has found who is next.
func (c *Cache) release(hold snapshot.Reservation) {
	if hold.Exists() {
		c.edit(hold.Node).unplanned |= hold.GPUs
	}
}

// notePriority follows the lowest priority. A waiter drains a set against lower ones only while there are any.
func (c *Cache) notePriority(pod *snapshot.Pod) {
	if pod.GPUs == 0 || pod.Priority > c.last.LowestPriority {
		return
	}
	if c.lowestSeen = time.Now(); pod.Priority < c.last.LowestPriority {
		c.last.LowestPriority = pod.Priority
		for name := range c.nodes {
			c.edit(name).open()
		}
	}
}

// noteScheduler learns the name of a scheduler that calls this extender.
func (c *Cache) noteScheduler(name string) {
	if c.schedulers[name] {
		return
	}
	c.schedulers[name] = true
	for _, p := range c.pending {
		if p.Scheduler == name && !p.Ours {
			c.update(p.Pod, func(*snapshot.Pending) {})
		}
	}
}

func (c *Cache) firstWaiter() (first *snapshot.Pod) {
	for _, p := range c.pending {
		if !p.Waits() {
			continue
		}
		pod := p.Pod
		if gang := c.last.GangOf(pod); gang != nil && gang.Placed != nil {
			pod = snapshot.GangPlace{Priority: pod.Priority, Started: true, Since: pod.WaitingSince}.Of(pod)
		}
		if first == nil || snapshot.CompareWaiters(pod, first) < 0 {
			first = pod
		}
	}
	return first
}

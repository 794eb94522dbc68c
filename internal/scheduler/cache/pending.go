package cache

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// update replaces a pending pod with an edited copy, since snapshots share the old one.
func (c *Cache) update(pod *placement.Pod, edit func(*placement.Pending)) {
	next := placement.Pending{Pod: pod, Unseen: true}
	if old := c.pending[pod.ID]; old != nil {
		next = *old
	}
	c.dropPending(pod.ID)
	edit(&next)
	c.pending[pod.ID], c.last.Pending = &next, nil
	if next.Nomination.Node != "" {
		n := c.edit(next.Nomination.Node)
		n.nominees = append(n.nominees, &next)
	}
}

func (c *Cache) dropPending(id placement.PodID) {
	old := c.pending[id]
	if old == nil {
		return
	}
	delete(c.pending, id)
	c.last.Pending = nil
	if old.Nomination.Node != "" {
		n := c.edit(old.Nomination.Node)
		n.nominees = slices.DeleteFunc(n.nominees, func(p *placement.Pending) bool { return p == old })
	}
}

// forget drops all that is kept for a pod until it is bound.
func (c *Cache) forget(id placement.PodID) {
	c.dropPending(id)
	c.setBinds(id, nil)
	delete(c.watched, id)
}

// Update edits a pod, if it is still pending. No other change comes between what edit reads and what it writes.
func (c *Cache) Update(id placement.PodID, edit func(*placement.Pending)) {
	defer c.change()()
	if old := c.pending[id]; old != nil {
		c.update(old.Pod, edit)
	}
}

// Cycle begins to place a pod that kube-scheduler asks about.
func (c *Cache) Cycle(object *corev1.Pod) *placement.Cycle {
	pod, snapshot := gpupod.Read(object), c.Snapshot()
	if pending := snapshot.Pending[pod.ID]; pending != nil {
		pod.WaitingSince = cmp.Or(pending.WaitingSince, pod.WaitingSince)
	}
	return snapshot.Cycle(pod)
}

// Record keeps the answer to a call, for bind and for the plan.
func (c *Cache) Record(attempt *placement.Attempt) {
	defer c.change()()
	c.update(attempt.Pod, func(p *placement.Pending) {
		p.Attempt, p.Inherited, p.Preempting = attempt, false, false
		p.WaitedForLinks = p.WaitedForLinks || attempt.Unlinked
		if attempt.Refused() && p.WaitingSince.IsZero() && attempt.Pod.Invalid == "" {
			p.Pod = waitingSince(p.Pod, cmp.Or(attempt.Pod.WaitingSince, attempt.At))
		}
	})
}

// ForgetUnseen drops the pods that were last asked about before the given time, and that the watch never showed.
func (c *Cache) ForgetUnseen(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.pending {
		if p.Unseen && (p.Attempt == nil || p.Attempt.At.Before(before)) {
			c.dropPending(id)
		}
	}
}

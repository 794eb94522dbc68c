package cache

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// update replaces a pending pod with an edited copy, since snapshots share the old one.
func (c *Cache) update(pod *snapshot.Pod, edit func(*snapshot.Pending)) {
	next := snapshot.Pending{Pod: pod, Unseen: true}
	if old := c.pending[pod.ID]; old != nil {
		next = *old
	}
	edit(&next)
	next.Ours, next.Binding = c.schedulers[next.Scheduler], len(c.binds[pod.ID]) > 0
	c.replacePending(pod.ID, &next)
	if binds := c.binds[pod.ID]; len(binds) > 0 {
		c.setMember(next.Pod, binds[len(binds)-1].Node)
	} else if !next.Unseen {
		c.setMember(next.Pod, "")
	}
}

// replacePending takes nil for a pod that is no longer pending.
func (c *Cache) replacePending(id snapshot.PodID, next *snapshot.Pending) {
	old := c.pending[id]
	if old == nil && next == nil {
		return
	}
	for _, name := range nodesOf(old) {
		n := c.edit(name)
		n.pending = slices.DeleteFunc(n.pending, func(p *snapshot.Pending) bool { return p == old })
	}
	for _, name := range nodesOf(next) {
		n := c.edit(name)
		n.pending = append(n.pending, next)
	}
	if old != nil && (next == nil || next.Binding && !old.Binding) {
		c.release(old.Reservation)
	}
	if old != nil && old.Nomination.Node != "" && (next == nil || next.Nomination.Node != old.Nomination.Node) {
		c.edit(old.Nomination.Node).open()
	}
	if c.pending[id], c.last.Pending = next, nil; next == nil {
		delete(c.pending, id)
	}
}

// nodesOf lists those that a pod is nominated for, or has a reservation on.
func nodesOf(p *snapshot.Pending) []string {
	if p == nil {
		return nil
	}
	nodes := []string{p.Nomination.Node, p.Reservation.Node, p.FallbackSet.Node}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	return slices.DeleteFunc(nodes, func(name string) bool { return name == "" })
}

// forget drops all that is kept for a pod until it is bound.
func (c *Cache) forget(id snapshot.PodID) {
	c.replacePending(id, nil)
	c.setBinds(id, nil)
}

// Update edits a pod, if it is still pending. No other change comes between what edit reads and what it writes.
func (c *Cache) Update(id snapshot.PodID, edit func(*snapshot.Pending)) {
	defer c.change()()
	if old := c.pending[id]; old != nil {
		c.update(old.Pod, edit)
	}
}

// UpdateAsked is [Cache.Update] for a pod that kube-scheduler asks about, which the watch may not have shown yet.
func (c *Cache) UpdateAsked(pod *snapshot.Pod, edit func(*snapshot.Pending)) {
	defer c.change()()
	c.update(pod, edit)
}

// Cycle begins to place a pod that kube-scheduler asks about.
func (c *Cache) Cycle(object *corev1.Pod) *placement.Cycle {
	pod, _ := c.ReadClaims(object)
	return c.CycleOf(pod)
}

// CycleOf is [Cache.Cycle] for a pod that has been read.
func (c *Cache) CycleOf(pod *snapshot.Pod) *placement.Cycle {
	s := c.snapshotFor(pod)
	if pending := s.Pending[pod.ID]; pending != nil && !pending.WaitingSince.IsZero() {
		pod = waitingSince(pod, pending.WaitingSince)
	}
	cycle := placement.NewCycle(s, pod)
	cycle.Memo = &c.memo
	return cycle
}

func (c *Cache) snapshotFor(pod *snapshot.Pod) *snapshot.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notePriority(pod)
	return c.snapshot()
}

// Record keeps the answer to a call, for bind and for the plan.
func (c *Cache) Record(attempt *snapshot.Attempt) {
	defer c.change()()
	if known := c.pending[attempt.Pod.ID]; known != nil && !known.Unseen {
		c.noteScheduler(known.Scheduler)
	}
	c.update(attempt.Pod, func(p *snapshot.Pending) {
		p.Attempt, p.Inherited, p.Preempting = attempt, false, time.Time{}
		p.VictimsWithheld = false
		p.WaitedForLinks = p.WaitedForLinks || attempt.Unlinked
		if attempt.Refused() && p.WaitingSince.IsZero() && attempt.Pod.Invalid == "" {
			p.Pod = waitingSince(p.Pod, attempt.At)
		}
	})
}

// ForgetUnseen drops the pods that were last asked about before the given time, and that the watch never showed.
func (c *Cache) ForgetUnseen(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.pending {
		if p.Unseen && p.Preempting.Before(before) && (p.Attempt == nil || p.Attempt.At.Before(before)) {
			c.replacePending(id, nil)
			c.removeMember(id)
		}
	}
}

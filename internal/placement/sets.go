package placement

import (
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// SetCounter counts the sets of one kind on a snapshot's nodes, for a system that chooses nodes by counting.
type SetCounter struct {
	snapshot *Snapshot
	request  Request
	// subtracted picks the pods that the other system takes off the count by itself.
	subtracted Selector
	free       map[unique.Handle[Devices]]int
}

// SetCounter takes it that some node could link a pod of the kind.
func (s *Snapshot) SetCounter(kind names.SetKind, subtracted Selector) SetCounter {
	request := Request{GPUs: kind.GPUs, Linkable: true}
	if kind.Policy == names.Require {
		request.Policy = names.Require // for auto, a node's own policy has its say
	}
	return SetCounter{s, request, subtracted, map[unique.Handle[Devices]]int{}}
}

// Count returns how many pods the node would accept one after another, plus the subtracted ones that it has.
func (c SetCounter) Count(n *Node) (sets int) {
	if c.snapshot.PassThrough || c.anyWillDo(n) {
		return n.Capacity / c.request.GPUs // this limits nothing, so the other system can still preempt for the pod
	}
	for _, h := range n.Holders {
		if c.subtracted(h.Pod) {
			sets++
		}
	}
	devices, key := n.Devices, n.devices
	for _, hold := range c.snapshot.Reservations(n) {
		if hold.BlocksSamePriority && !c.subtracted(hold.Owner) {
			devices.Free &^= hold.GPUs
			key = unique.Make(devices)
		}
	}
	free, known := c.free[key]
	if !known {
		for verdict := devices.Fit(c.request); verdict.Fits(); verdict = devices.Fit(c.request) {
			free, devices.Free = free+1, devices.Free&^verdict.Choice.GPUs
		}
		c.free[key] = free
	}
	return sets + free
}

// anyWillDo reports whether the pod would accept any of the node's GPUs.
func (c SetCounter) anyWillDo(n *Node) bool {
	if n.Allocator == nil {
		return new(n.Fit(c.request)).Fits()
	}
	return n.Fault == "" && (n.Allocator.Topology().Linked(n.Healthy) || !n.LinkedOnly(c.request))
}

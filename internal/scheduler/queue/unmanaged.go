package queue

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// unmanaged is a waiting pod whose GPUs kube-scheduler chooses. It has no place in the queue and so gets no turn.
// Instead it is tried again whenever a further node opens to it.
type unmanaged struct {
	pod *snapshot.Pod
	// open has the slots of the nodes that the extender would accept, and that have enough GPUs left.
	open snapshot.IndexSet
	// opened is when the last of those was first seen to be open.
	opened time.Time
}

// unmanagedOf returns those of a snapshot to which any node is open.
func unmanagedOf(s *snapshot.Snapshot) map[snapshot.PodID]unmanaged {
	all := map[snapshot.PodID]unmanaged{}
	for _, pod := range s.Unmanaged {
		u := unmanaged{pod: pod, opened: s.Now}
		for _, n := range s.Nodes {
			if isOpen(s, pod, n) {
				u.open.Add(n.Slot)
			}
		}
		if u.open != nil {
			all[pod.ID] = u
		}
	}
	return all
}

func isOpen(s *snapshot.Snapshot, pod *snapshot.Pod, n *snapshot.Node) bool {
	claims := &pod.UnmanagedClaims
	left := n.Allocatable[names.GPUResource] - n.Requested[names.GPUResource]
	if !n.DRA || claims.Has.IsOff(n) || left < int64(claims.TakesAtLeast) {
		return false
	}
	return s.PassThrough || placement.VerdictForUnmanaged(s, pod, n).Fits()
}

// After returns the requeues with those of the unmanaged pods, whose causes go back to the last requeues.
func (r Requeues) After(last *Requeues) Requeues {
	for id, u := range r.unmanaged {
		now := u.opened
		if before, known := last.unmanaged[id]; known && before.open.Contains(u.open) {
			u.opened = before.opened
			r.unmanaged[id] = u
		}
		r.Pods[id] = Cause{ReadySince: u.opened}
		// Nothing tells whether the extender or kube-scheduler's own allocator has refused the pod.
		r.DRAPods = r.DRAPods || now.Sub(u.opened) < gatherDRAPods+draPodsAfter
	}
	return r
}

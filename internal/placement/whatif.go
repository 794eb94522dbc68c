package placement

import (
	"maps"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// With returns a copy of the node on which a pod has taken these GPUs.
func (n Node) With(pod *Pod, gpus topology.Set) *Node {
	n.Free, n.Holders = n.Free&^gpus, append(slices.Clone(n.Holders), Holder{Pod: pod, GPUs: gpus, Basis: Promised})
	n.Nominees = slices.DeleteFunc(slices.Clone(n.Nominees), func(p *Pending) bool { return p.ID == pod.ID })
	changed := NewNode(n)
	changed.Spare = n.Spare.Less(pod.Requests)
	return changed
}

// Without returns a copy of the node that the picked pods have left.
func (n Node) Without(leaves func(Holder) bool) *Node {
	spare := Resources{}
	spare.Add(n.Spare)
	leave := func(h Holder) bool {
		if leaves(h) {
			n.Free |= h.GPUs & n.Healthy
			spare.Add(h.Requests)
		}
		return leaves(h)
	}
	n.Holders = slices.DeleteFunc(slices.Clone(n.Holders), leave)
	n.Others, n.Nominees = slices.DeleteFunc(slices.Clone(n.Others), leave), slices.Clone(n.Nominees)
	changed := NewNode(n)
	changed.Spare = spare
	return changed
}

// Emptied returns a copy with only the pods of DaemonSets and those that stay. Any short outage is behind it.
func (s *Snapshot) Emptied(node *Node, stay Selector) *Node {
	n := *s.afterOutage(node).Without(func(h Holder) bool {
		return !strings.HasPrefix(h.Owner, "DaemonSet/") && !stay.Selects(h.Pod)
	})
	n.Fault, n.Holds, n.Nominees, n.Unplanned = "", nil, nil, 0
	gpus := n.Capacity
	if s.Now.Sub(n.PhaseSince) < kubeletLag {
		gpus = max(gpus, n.Healthy.Len())
	}
	if n.Allocatable != nil {
		n.Allocatable = maps.Clone(n.Allocatable)
		n.Allocatable[names.GPUResource] = int64(gpus)
	}
	return NewNode(n)
}

// afterOutage returns the node as it is expected back.
func (s *Snapshot) afterOutage(n *Node) *Node {
	if s.Now.Sub(n.OutageSince) >= shortOutage {
		return n
	}
	back := *n
	back.Cordoned = false
	back.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(t Taint) bool { return t.Outage })
	return &back
}

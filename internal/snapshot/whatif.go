package snapshot

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// With returns a copy of the node on which a pod has taken these GPUs.
func (n Node) With(pod *Pod, gpus topology.Set) *Node {
	n.Free, n.Holders = n.Free&^gpus, append(slices.Clone(n.Holders), Holder{Pod: pod, GPUs: gpus, Basis: Promised})
	n.Nominees = slices.DeleteFunc(slices.Clone(n.Nominees), func(p *Pending) bool { return p.ID == pod.ID })
	return NewNode(n)
}

// Without returns a copy of the node that the picked pods have left.
func (n Node) Without(leaves func(Holder) bool) *Node {
	leave := func(h Holder) bool {
		if leaves(h) {
			n.Free |= h.GPUs & n.Healthy
		}
		return leaves(h)
	}
	n.Holders = slices.DeleteFunc(slices.Clone(n.Holders), leave)
	n.Others, n.Nominees = slices.DeleteFunc(slices.Clone(n.Others), leave), slices.Clone(n.Nominees)
	return NewNode(n)
}

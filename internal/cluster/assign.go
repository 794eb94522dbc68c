package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Basis says how a pod's GPUs are known.
type Basis string

// The bases, from the surest to the least sure.
const (
	// Held GPUs are those that the kubelet has given.
	Held Basis = "held"
	// Promised GPUs are those of the pod's annotation.
	Promised Basis = "promised"
	// Expected GPUs are those that the plugin would choose now for a pod with no valid promise.
	Expected Basis = "expected"
)

// Assignment is the GPUs that a live pod has, or is going to get.
type Assignment struct {
	GPUs  topology.Set
	Basis Basis
}

// Assignments returns the GPUs of each live pod on a node. It is empty if the node's topology is unknown.
func (s *State) Assignments(nodeName string) map[types.UID]Assignment {
	s.mu.RLock()
	defer s.mu.RUnlock()
	n := s.nodes[nodeName]
	if n == nil || !n.reported() || n.allocator == nil {
		return nil
	}
	assignments, _ := n.assign(n.survey("").Healthy, "")
	maps.DeleteFunc(assignments, func(_ types.UID, a Assignment) bool { return a.GPUs == 0 })
	return assignments
}

// assign shares the node's GPUs out among its pods, and returns those that stay free for forPod.
func (n *node) assign(healthy topology.Set, forPod types.UID) (assignments map[types.UID]Assignment, free topology.Set) {
	t := n.topology
	assignments = make(map[types.UID]Assignment, len(n.tenants))
	var taken topology.Set
	for _, holder := range n.report.Status.Holders {
		if _, live := n.tenants[holder.UID]; live {
			held, _ := t.Lookup(holder.GPUs)
			assignments[holder.UID], taken = Assignment{held, Held}, taken|held
		}
	}

	if n.observed() {
		return assignments, healthy &^ taken // another plugin follows neither our promises nor our allocator
	}

	var unplaced []types.UID
	for _, uid := range slices.Sorted(maps.Keys(n.tenants)) {
		pod, held := n.tenants[uid], assignments[uid].GPUs
		if held.Len() >= pod.gpus {
			continue
		}
		if promised := gpupod.PromisedSet(t, pod.promise, pod.gpus, taken&^held); promised != 0 && promised.Contains(held) {
			assignments[uid], taken = Assignment{promised, Promised}, taken|promised
		} else {
			unplaced = append(unplaced, uid)
		}
	}
	for uid, uuids := range n.reserved {
		if uid != forPod {
			reserved, _ := t.Lookup(uuids)
			taken |= reserved
		}
	}

	// The plugin runs the same allocator. A pod that does not fit is taken to get all that is left.
	free = healthy &^ taken
	for _, uid := range unplaced {
		held := assignments[uid].GPUs
		gpus := free | held
		if choice, err := n.allocator.Near(n.tenants[uid].rdma).Choose(allocator.Request{Free: free, Size: n.tenants[uid].gpus, MustInclude: held}); err == nil {
			gpus = choice.GPUs
		}
		assignments[uid], free = Assignment{gpus, Expected}, free&^gpus
	}
	return assignments, free
}

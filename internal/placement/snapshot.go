// Package placement decides where one pod fits, how well, and why not. It decides on a [Snapshot], and has no I/O,
// clock or Kubernetes types. The extender, explain and simulate all go through [Snapshot.Cycle].
package placement

import (
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Settings are the admin's choices for the whole cluster.
type Settings struct {
	// Policy and MaxWait apply to pods that have none of their own.
	Policy  names.Policy
	MaxWait names.MaxWait
	// LossWeight, from 0 to [FullLossWeight], scales loss and fullness before they are rounded down.
	// A lower weight makes more nodes equal, and leaves more to kube-scheduler's own scores.
	LossWeight int
	EvictFor   names.EvictFor
	// PassThrough is true while placement is switched off.
	PassThrough bool
}

// Snapshot is the cluster at one moment. Nothing that it refers to is ever changed, so snapshots share most of it.
type Snapshot struct {
	Settings
	Now time.Time
	// Nodes are sorted by name. Change them through [Snapshot.WithNodes].
	Nodes []*Node
	// Pending holds the GPU pods that have no node yet.
	Pending map[PodID]*Pending
	// Volumes holds, for each claim whose volume cannot be reached from everywhere, the nodes that reach it.
	Volumes map[ClaimID]NodeSelector
	// Budgets holds how many more pods each disruption budget lets go. While it is nil, no victims are chosen.
	Budgets map[BudgetID]int

	index map[string]int
}

// WithNodes returns a snapshot in which the named nodes are replaced or added. A nil one is removed.
func (s Snapshot) WithNodes(changed map[string]*Node) Snapshot {
	s.Nodes = slices.Clone(s.Nodes)
	sameNames := true
	for name, node := range changed {
		if i, known := s.index[name]; known && node != nil {
			s.Nodes[i] = node
		} else {
			sameNames = false
		}
	}
	if sameNames {
		return s
	}

	all := maps.Clone(changed)
	for _, node := range s.Nodes {
		if _, replaced := all[node.Name]; !replaced {
			all[node.Name] = node
		}
	}
	s.Nodes, s.index = nil, make(map[string]int, len(all))
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name] != nil {
			s.index[name] = len(s.Nodes)
			s.Nodes = append(s.Nodes, all[name])
		}
	}
	return s
}

var unknownNode = NewNode(Node{})

// Node returns the named node. One that the snapshot lacks counts as served by another plugin.
func (s *Snapshot) Node(name string) *Node {
	if i, known := s.index[name]; known {
		return s.Nodes[i]
	}
	return unknownNode
}

// Lookup returns the [Snapshot.Node] of each name.
func (s *Snapshot) Lookup(names []string) []*Node {
	nodes := make([]*Node, len(names))
	for i, name := range names {
		nodes[i] = s.Node(name)
	}
	return nodes
}

// PodSizes are the sizes for which linked sets are counted.
var PodSizes = []int{2, 4, 8}

// FreeLinkedSets counts the pods of a size that could get linked sets now, on nodes that are open.
func (s *Snapshot) FreeLinkedSets(size int) (sets int) {
	alike := map[unique.Handle[Devices]]int{}
	for _, n := range s.Nodes {
		if n.Allocator != nil && n.Closed() == "" {
			alike[n.devices]++
		}
	}
	for handle, nodes := range alike {
		devices := handle.Value()
		sets += nodes * devices.Allocator.Capacity(devices.Free, size)
	}
	return sets
}

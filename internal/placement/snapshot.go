// Package placement decides where one pod fits, how well, and why not. It decides on a [Snapshot], and has no I/O,
// clock or Kubernetes types. The extender, explain and simulate all go through [Snapshot.Cycle].
package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Settings are the admin's choices for the whole cluster.
type Settings struct {
	// Policy and MaxWait apply to pods that have none of their own. See [Settings.DefaultLimit].
	Policy  names.Policy
	MaxWait names.MaxWait
	// ServiceMaxWait limits the wait for links of pods that others depend on, and KueueMaxWait of those that Kueue
	// has admitted.
	ServiceMaxWait, KueueMaxWait time.Duration
	// LossWeight, from 0 to [FullLossWeight], scales loss and fullness before they are rounded down.
	// A lower weight makes more nodes equal, and leaves more to kube-scheduler's own scores.
	LossWeight int
	EvictFor   names.EvictFor
	HoldAfter  names.Delay
	// HoldLimit is the percentage of the GPUs that drains may leave idle, beyond the first.
	HoldLimit int
	// MoveAfter is how long a pod has to have run before it is moved, or waited before others are moved for it.
	MoveAfter names.Delay
	// Kueue is true if Kueue is shown the nodes' sets.
	Kueue bool
	// PassThrough is true while placement is switched off.
	PassThrough bool
}

// DefaultSettings are those of the chart.
var DefaultSettings = Settings{
	Policy: names.Auto, LossWeight: FullLossWeight, EvictFor: names.EvictForRequire,
	ServiceMaxWait: time.Minute, KueueMaxWait: 20 * time.Minute,
	HoldAfter: names.Delay{Wait: 10 * time.Minute}, HoldLimit: 10, MoveAfter: names.Delay{Wait: 5 * time.Minute},
}

// Snapshot is the cluster at one moment. Nothing that it refers to is ever changed, so snapshots share most of it.
type Snapshot struct {
	Settings
	Now time.Time
	// Nodes are sorted by name. Change them through [Snapshot.WithNodes].
	Nodes []*Node
	// Pending holds the GPU pods that have no node yet.
	Pending map[PodID]*Pending
	// Gangs holds those that have pods. Levels are the node labels that name switches, the nearest first.
	Gangs  map[GangID]*Gang
	Levels []string
	// First is the head of the queue, or nil.
	First *Pod
	// LowestPriority is that of the GPU pods that exist, or did a moment ago.
	LowestPriority int32
	// Standby is true unless this extender's kube-scheduler is at work.
	Standby bool
	// Volumes holds that of each claim that is bound.
	Volumes map[ClaimID]Volume
	// Unbound has the rest of the PersistentVolumeClaims that exist.
	Unbound map[ClaimID]bool
	// Namespaces holds the labels of each.
	Namespaces map[string]map[string]string
	// Budgets holds how many more pods each disruption budget lets go. While it is nil, no victims are chosen.
	Budgets map[BudgetID]int
	Moves   MoveRecord
	// Memo, if set, spares a cycle the verdicts of earlier ones.
	Memo *Memo

	index map[string]int
}

// Volume says from where a PersistentVolume can be reached. The zero value is from everywhere.
type Volume struct {
	Reaches NodeSelector
	// Affinity is equal for volumes that are reached from the same nodes.
	Affinity string
	// OneNode is true if all pods that use it at a time have to be on one node.
	OneNode bool
	// OnePod is true if its claim is ReadWriteOncePod, and other pods could name it.
	OnePod bool
}

// ShapeOf adds the pod's volumes to its shape. Pods with a claim each are alike if those are bound alike.
func (s *Snapshot) ShapeOf(pod *Pod) ShapeID {
	shape := pod.Shape
	for _, claim := range pod.Claims {
		volume, bound := s.Volumes[claim]
		shape += ShapeID(fmt.Sprint(bound, s.Unbound[claim], volume.Affinity))
		if volume.OnePod {
			shape += ShapeID(fmt.Sprint(claim)) // it matters who else has this very claim
		}
	}
	return shape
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
	// The keys are cut from one string. Each call compares all of them, which is slow if they lie apart.
	sorted := slices.Sorted(maps.Keys(all))
	keys := strings.Join(sorted, "")
	for _, name := range sorted {
		if all[name] != nil {
			s.index[keys[:len(name)]] = len(s.Nodes)
			s.Nodes = append(s.Nodes, all[name])
		}
		keys = keys[len(name):]
	}
	return s
}

// Only returns a snapshot that has just these of the nodes.
func (s Snapshot) Only(nodes []*Node) Snapshot {
	byName := make(map[string]*Node, len(nodes))
	for _, n := range nodes {
		byName[n.Name] = n
	}
	s.Nodes = nil
	s.index = nil
	return s.WithNodes(byName)
}

var unknownNode = NewNode(Node{})

// Node returns the named node. One that the snapshot lacks counts as served by another plugin.
func (s *Snapshot) Node(name string) *Node {
	if i, known := s.index[name]; known {
		return s.Nodes[i]
	}
	return unknownNode
}

// Index returns the named node's place in Nodes.
func (s *Snapshot) Index(name string) (i int, known bool) {
	i, known = s.index[name]
	return i, known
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
	alike := map[Devices]int{}
	for _, n := range s.Nodes {
		if n.Allocator != nil && n.Closed() == "" {
			alike[Devices{Allocator: n.Allocator, Free: s.Open(n)}]++
		}
	}
	for devices, nodes := range alike {
		sets += nodes * devices.Allocator.Capacity(devices.Free, size)
	}
	return sets
}

// Open returns the GPUs of a node that are free, and held for nobody.
func (s *Snapshot) Open(n *Node) topology.Set {
	open := n.Free
	for _, hold := range s.Reservations(n) {
		open &^= hold.GPUs
	}
	return open
}

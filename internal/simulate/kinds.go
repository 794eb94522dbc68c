package simulate

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ClusterNode is a real node. Those that are wired alike have the same allocator.
type ClusterNode struct {
	Name      string
	Allocator *allocator.Allocator
	// Healthy holds the GPUs that are served whole and are in service.
	Healthy topology.Set
}

// KindsOf groups the nodes that have healthy GPUs by those, and names each kind after its first node.
func KindsOf(nodes []ClusterNode) (kinds []Kind, leftOut int) {
	var firsts []ClusterNode
	for _, node := range nodes {
		alike := func(n ClusterNode) bool { return n.Allocator == node.Allocator && n.Healthy == node.Healthy }
		switch known := slices.IndexFunc(firsts, alike); {
		case node.Healthy == 0:
			leftOut++
		case known >= 0:
			kinds[known].Count++
		default:
			firsts = append(firsts, node)
			kinds = append(kinds, Kind{Name: "like " + node.Name, Topology: node.healthyPart(), Count: 1})
		}
	}
	return kinds, leftOut
}

func (n ClusterNode) healthyPart() *topology.Topology {
	t, kept := n.Allocator.Topology(), n.Healthy.Indexes()
	var spec topology.Spec
	spec.Links = topology.Matrix(len(kept), func(i, j int) topology.Link { return t.Link(kept[i], kept[j]) })
	for _, i := range kept {
		spec.GPUs = append(spec.GPUs, t.GPU(i))
	}
	part, _ := topology.New(spec) // any part of a valid one is valid
	return part
}

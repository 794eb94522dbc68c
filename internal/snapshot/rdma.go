package snapshot

import "github.com/gpu-islands/gpu-islands/pkg/topology"

// Ports says which kinds of RDMA port a node is known to have up.
type Ports struct{ Any, InfiniBand, RoCE bool }

// PortsOf looks at a node's NICs.
func PortsOf(t *topology.Topology) Ports {
	has := func(fabric topology.Fabric) bool { return len(t.Ports(fabric)) > 0 }
	return Ports{has(topology.AnyFabric), has(topology.InfiniBand), has(topology.RoCE)}
}

// Serve reports whether the node will do for a pod that asks for the fabric, or for none.
func (p Ports) Serve(fabric topology.Fabric) bool {
	switch fabric {
	case topology.AnyFabric:
		return p.Any
	case topology.InfiniBand:
		return p.InfiniBand
	case topology.RoCE:
		return p.RoCE
	default:
		return fabric == ""
	}
}

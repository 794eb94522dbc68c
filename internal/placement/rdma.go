package placement

import "github.com/gpu-islands/gpu-islands/pkg/topology"

// Ports says which kinds of RDMA port a node is known to have up.
type Ports struct{ any, infiniBand, roce bool }

// PortsOf looks at a node's NICs.
func PortsOf(t *topology.Topology) Ports {
	has := func(fabric topology.Fabric) bool { return len(t.Ports(fabric)) > 0 }
	return Ports{has(topology.AnyFabric), has(topology.InfiniBand), has(topology.RoCE)}
}

// serve reports whether the node will do for a pod that asks for the fabric, or for none.
func (p Ports) serve(fabric topology.Fabric) bool {
	return fabric == "" || fabric == topology.AnyFabric && p.any ||
		fabric == topology.InfiniBand && p.infiniBand || fabric == topology.RoCE && p.roce
}

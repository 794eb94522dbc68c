package placement

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// HostPort is a port of its node that a pod takes. An empty IP stands for all of the node's.
type HostPort struct {
	Protocol, IP string
	Port         int32
}

func (p HostPort) clashes(other HostPort) bool {
	return p.Port == other.Port && p.Protocol == other.Protocol && (p.IP == other.IP || p.IP == "" || other.IP == "")
}

// PortsClash reports whether the two pods need the same host port.
func (p *Pod) PortsClash(other *Pod) bool {
	return slices.ContainsFunc(p.HostPorts, func(port HostPort) bool {
		return slices.ContainsFunc(other.HostPorts, port.clashes)
	})
}

// PortTaken reports whether another pod has one of the pod's host ports, once the holders of these GPUs have left.
func (c *Cycle) PortTaken(n *Node, leaving topology.Set) bool {
	return len(c.Pod.HostPorts) > 0 && c.anyNeighbour(n, leaving, c.Pod.PortsClash)
}

// anyNeighbour also tests the pods whose turn on the node comes first.
func (c *Cycle) anyNeighbour(n *Node, leaving topology.Set, test func(*Pod) bool) bool {
	stays := func(h Holder) bool { return h.GPUs&leaving == 0 && h.ID != c.Pod.ID && test(h.Pod) }
	comes := func(h Hold) bool { return h.Kind == Turn && h.against(c.Pod) && test(h.For) }
	return slices.ContainsFunc(n.Holders, stays) || slices.ContainsFunc(n.Others, stays) ||
		slices.ContainsFunc(n.Holds, comes)
}

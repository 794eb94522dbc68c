package placement

import "slices"

// HostPort is a port of its node that a pod takes. An empty IP stands for all of the node's.
type HostPort struct {
	Protocol, IP string
	Port         int32
}

func (p HostPort) clashes(other HostPort) bool {
	sameAddress := p.IP == other.IP || p.IP == "" || other.IP == ""
	return p.Port == other.Port && p.Protocol == other.Protocol && sameAddress
}

// portsClash reports whether the two pods need the same host port.
func (p *Pod) portsClash(other *Pod) bool {
	return slices.ContainsFunc(p.HostPorts, func(port HostPort) bool {
		return slices.ContainsFunc(other.HostPorts, port.clashes)
	})
}

// checkHostPorts refuses a node on which another pod has one of the pod's host ports.
func checkHostPorts(c *Cycle, n *Node, view View) Status {
	if len(c.Pod.HostPorts) == 0 {
		return Status{}
	}
	for pod := range c.neighbours(n, view) {
		if c.Pod.portsClash(pod) {
			return Status{Reason: "another pod has one of the pod's host ports"}
		}
	}
	return Status{}
}

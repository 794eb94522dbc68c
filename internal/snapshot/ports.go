package snapshot

import "slices"

// HostPort is a port of its node that a pod takes. An empty IP stands for all of the node's.
type HostPort struct {
	Protocol string `json:"protocol"`
	IP       string `json:"ip,omitempty"`
	Port     int32  `json:"port"`
}

func (p HostPort) clashes(other HostPort) bool {
	sameAddress := p.IP == other.IP || p.IP == "" || other.IP == ""
	return p.Port == other.Port && p.Protocol == other.Protocol && sameAddress
}

// PortsClash reports whether the two pods need the same host port.
func (p *Pod) PortsClash(other *Pod) bool {
	return slices.ContainsFunc(p.HostPorts, func(port HostPort) bool {
		return slices.ContainsFunc(other.HostPorts, port.clashes)
	})
}

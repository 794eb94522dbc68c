package filter

import "github.com/gpu-islands/gpu-islands/internal/snapshot"

// checkHostPorts refuses a node on which another pod has one of the pod's host ports.
func checkHostPorts(f *Filter, n *snapshot.Node, view snapshot.View) Status {
	if len(f.Pod.HostPorts) == 0 {
		return Status{}
	}
	for pod := range f.neighbours(n, view) {
		if f.Pod.PortsClash(pod) {
			return Status{Reason: "another pod has one of the pod's host ports"}
		}
	}
	return Status{}
}

package doctor

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func farNICs(t *topology.Topology) []Finding {
	up := slices.DeleteFunc(t.Spec().NICs, func(nic topology.NIC) bool { return nic.Down })
	var far topology.Set
	for i := range t.Len() {
		if len(up) > 0 && !slices.ContainsFunc(up, func(nic topology.NIC) bool { return nic.Paths[i] != topology.SYS }) {
			far = far.With(i)
		}
	}
	if far == 0 {
		return nil
	}
	return []Finding{{Severity: Note, Check: FarNICs, Message: fmt.Sprintf("no working NIC is on the NUMA node of GPU %s", far),
		Remedy: "Their RDMA traffic crosses between NUMA nodes. Pods with the annotation gpu-islands.io/rdma avoid them where they can; a NIC on that side ends it."}}
}

// ports compares the rates only of ports that are up, and of one fabric.
func ports(m Machine) (found []Finding) {
	nics := m.Ports
	if m.Topology != nil {
		nics = slices.Concat(m.Topology.Spec().NICs, nics)
	}
	for _, nic := range nics {
		fastest := nic.Mbps
		for _, other := range nics {
			if other.Fabric == nic.Fabric {
				fastest = max(fastest, other.Mbps)
			}
		}
		switch {
		case nic.Down:
			finding := Finding{Severity: Fault, Check: PortDown, Message: fmt.Sprintf("%s is down", nic),
				Remedy: "Check the cable, the switch's port and, for InfiniBand, the subnet manager. If it is meant to be unused, pass --skip " + string(PortDown) + "."}
			if isSpare(nic, nics) {
				finding.Severity, finding.Message = Warning, finding.Message+", but no GPU depends on it"
			}
			found = append(found, finding)
		case nic.Mbps > 0 && nic.Mbps < fastest:
			found = append(found, Finding{Severity: Warning, Check: PortSlow,
				Message: fmt.Sprintf("%s runs at %g Gb/s, and another port of its fabric at %g", nic, float64(nic.Mbps)/1000, float64(fastest)/1000),
				Remedy:  "A job that uses both goes at the slower one's pace. Unless the port is for storage, check its cable and the switch's settings."})
		}
	}
	return found
}

// isSpare reports whether the port is under no GPU's PCIe switch, or else would serve the GPUs no better than those that are up.
func isSpare(down topology.NIC, nics []topology.NIC) bool {
	up := slices.DeleteFunc(slices.Clone(nics), func(nic topology.NIC) bool { return nic.Down || nic.Paths == nil })
	if len(up) == 0 || down.Paths == nil {
		return false
	}
	gpus := topology.Set(1)<<len(down.Paths) - 1
	_, without := topology.Nearest(gpus, up)
	// As the slowest it is taken only for its place.
	_, with := topology.Nearest(gpus, append(up, down))
	return with == without || !slices.ContainsFunc(down.Paths, func(k topology.LinkKind) bool { return k == topology.PIX || k == topology.PXB })
}

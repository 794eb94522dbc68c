package nvml

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

var pcieLevels = map[nvml.GpuTopologyLevel]topology.LinkKind{
	nvml.TOPOLOGY_INTERNAL:   topology.PIX, // two GPUs on one board
	nvml.TOPOLOGY_SINGLE:     topology.PIX,
	nvml.TOPOLOGY_MULTIPLE:   topology.PXB,
	nvml.TOPOLOGY_HOSTBRIDGE: topology.PHB,
	nvml.TOPOLOGY_NODE:       topology.NODE,
	nvml.TOPOLOGY_SYSTEM:     topology.SYS,
}

// path is what the driver says of a pair.
type path struct {
	level topology.LinkKind
	// denied is true if the two cannot reach each other over their NVLinks, as in different partitions of a switch.
	denied bool
}

// readPaths asks about each pair that answers. If a call hangs, it is not known for which of the two, so the
// last answers stay in use. A GPU that is in two such calls is the one that hangs.
func (s *Source) readPaths(devices []device) {
	deadline, stuck := time.Now().Add(answerTime), make([]int, len(devices))
	for i, a := range devices {
		for j := i + 1; j < len(devices); j++ {
			b := devices[j]
			key := [2]string{a.UUID, b.UUID}
			last := s.paths[key]
			settled := last.level != topology.Unknown && nvlinks(a, b) == 0 // the PCIe level never changes
			if a.Unreachable || b.Unreachable || settled || max(stuck[i], stuck[j]) > 1 || time.Now().After(deadline) {
				continue
			}
			read := func() (path, error) { return s.readPath(a, b, last.level), nil }
			if answer, err := within(&s.watchdog, a.UUID+b.UUID, answerTime, read); err == nil {
				s.paths[key] = answer
				continue
			}
			stuck[i], stuck[j] = stuck[i]+1, stuck[j]+1
			devices[i].warn("or GPU%d does not answer about the path between them", j)
		}
	}
	for i, calls := range stuck {
		if calls > 1 {
			devices[i].Unreachable, devices[i].signs = true, []inventory.Sign{hung}
		}
	}
}

func (s *Source) readPath(a, b device, level topology.LinkKind) path {
	p := path{level: level}
	if level == topology.Unknown {
		if ancestor, ret := a.handle.GetTopologyCommonAncestor(b.handle); ret == nvml.SUCCESS {
			p.level = pcieLevels[ancestor]
		}
	}
	// If the driver cannot say, the links count.
	if nvlinks(a, b) > 0 && s.has("nvmlDeviceGetP2PStatus") {
		status, ret := a.handle.GetP2PStatus(b.handle, nvml.P2P_CAPS_INDEX_NVLINK)
		p.denied = ret == nvml.SUCCESS && status != nvml.P2P_STATUS_OK
	}
	return p
}

// link returns the best path between two GPUs.
func (s *Source) link(a, b device) topology.Link {
	if a.Unreachable || b.Unreachable {
		return topology.Link{Kind: topology.Unknown}
	}
	p := s.paths[[2]string{a.UUID, b.UUID}]
	if count := nvlinks(a, b); count > 0 && !p.denied {
		return topology.NV(count)
	}
	return topology.Link{Kind: p.level}
}

// nvlinks counts the active links of a pair. Where the two ends disagree, the smaller count holds.
func nvlinks(a, b device) int {
	if a.cutOff || b.cutOff {
		return 0
	}
	return max(min(a.direct[b.BusID], b.direct[a.BusID]), min(a.switched, b.switched))
}

// warnOfUnseenPeers tells of direct links to GPUs that are not among the devices, as in a virtual machine that has
// only some of a board's.
func warnOfUnseenPeers(devices []device) {
	for i, d := range devices {
		unseen := slices.DeleteFunc(slices.Sorted(maps.Keys(d.direct)), func(peer string) bool {
			// A GPU that has never answered has no address, and is out of service already.
			return slices.ContainsFunc(devices, func(d device) bool { return d.BusID == peer || d.BusID == "" })
		})
		if len(unseen) > 0 && d.switched == 0 {
			devices[i].warn("has NVLinks to %s, where the plugin sees no GPU; check that the node and the plugin's "+
				"container have all GPUs", strings.Join(unseen, " and "))
		}
	}
}

func interconnect(devices []device, links [][]topology.Link) topology.Interconnect {
	switch {
	case !slices.ContainsFunc(slices.Concat(links...), func(l topology.Link) bool { return l.Kind == topology.NVLink }):
		return topology.InterconnectPCIe
	case slices.ContainsFunc(devices, func(d device) bool { return d.switched > 0 }):
		return topology.InterconnectNVSwitch
	}
	return topology.InterconnectNVLink
}

// Package peer runs NVIDIA's go-gpuallocator on a topology, for tests and benchmarks. No released program imports it.
package peer

import (
	"strconv"

	"github.com/NVIDIA/go-gpuallocator/gpuallocator"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// levels are the module's numbers for PCIe paths, and nvlinkBase plus n is its number for n NVLinks.
// Their type is not exported.
var levels = map[topology.LinkKind]int{
	topology.SYS: 1, topology.NODE: 2, topology.PHB: 3, topology.PXB: 4, topology.PIX: 5,
}

const nvlinkBase = 6

// Node is one node's GPUs in the module's form.
type Node []*gpuallocator.Device

// NewNode stands in for the module's NVML calls.
func NewNode(t *topology.Topology) Node {
	node := make(Node, t.Len())
	for i := range node {
		node[i] = &gpuallocator.Device{Index: i, Links: map[int][]gpuallocator.P2PLink{}}
		node[i].UUID = "GPU-" + strconv.Itoa(i)
	}
	for i, from := range node {
		for j := range t.All().Without(i).All() {
			link, number := gpuallocator.P2PLink{GPU: node[j]}, levels[t.Link(i, j).Kind]
			if t.Link(i, j).Kind == topology.NVLink {
				number = nvlinkBase + t.Link(i, j).Count
			}
			for range number {
				link.Type++
			}
			from.Links[j] = []gpuallocator.P2PLink{link}
		}
	}
	return node
}

// Choose applies the best-effort policy to the free GPUs, in the order given.
func (n Node) Choose(free []int, size int) (chosen topology.Set) {
	available := make([]*gpuallocator.Device, len(free))
	for k, i := range free {
		available[k] = n[i]
	}
	for _, device := range gpuallocator.NewBestEffortPolicy().Allocate(available, nil, size) {
		chosen = chosen.With(device.Index)
	}
	return chosen
}

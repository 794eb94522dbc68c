package deviceplugin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// portsFor returns the nearest port of each GPU, in the GPUs' order, and then those that no other GPU of the node
// needs. NCCL joins the ports of a card into one device, but only those that it is told of. The list can repeat a port.
func portsFor(gpus, all topology.Set, ports []topology.NIC) []topology.NIC {
	// Two GPUs share a card only if that is better than a card for each.
	var cards []topology.NIC
	for _, port := range ports {
		if !slices.ContainsFunc(cards, onCardOf(port)) {
			cards = append(cards, port)
		}
	}
	candidates := ports
	own, cost := topology.Nearest(all, ports)
	if ownCards, cardsCost := topology.Nearest(all, cards); cardsCost <= cost {
		candidates, own = cards, ownCards
	}
	nearest, _ := topology.Nearest(gpus, candidates)

	chosen := slices.Clone(nearest)
	for _, port := range ports {
		isOthers := slices.ContainsFunc((all &^ gpus).Indexes(), func(gpu int) bool {
			return own[gpu].String() == port.String()
		})
		isAsGood := gpus == all && slices.ContainsFunc(all.Indexes(), func(gpu int) bool {
			return port.Paths[gpu].Distance() <= own[gpu].Paths[gpu].Distance() && port.Mbps >= own[gpu].Mbps
		})
		if isAsGood || !isOthers && slices.ContainsFunc(nearest, onCardOf(port)) {
			chosen = append(chosen, port)
		}
	}
	return chosen
}

// onCardOf tests for ports of one device, or functions of one PCI address.
func onCardOf(port topology.NIC) func(topology.NIC) bool {
	card := func(nic topology.NIC) string {
		address, _, _ := strings.Cut(nic.BusID, ".")
		return cmp.Or(address, nic.Name)
	}
	return func(other topology.NIC) bool { return card(other) == card(port) }
}

package nvml

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// surroundings is what is not any one GPU's to tell.
type surroundings struct {
	nics        []topology.NIC
	narrow      []inventory.NarrowLink
	virtualised []string
	driver      string
}

// survey adds the NICs to spec, and to inv what it has for surveys. A NIC's firmware can hang as a GPU's can.
func (s *Source) survey(devices []device, spec *topology.Spec, inv *inventory.Inventory) {
	gpus := slices.Clone(spec.GPUs)
	found, err := within(&s.watchdog, "surroundings", answerTime, func() (found surroundings, _ error) {
		found.nics = s.rdma.NICs(gpus)
		found.virtualised = s.rdma.Virtualised(found.nics)
		found.narrow = inventory.NarrowLinks(s.host.Sys, topology.Spec{GPUs: gpus, NICs: found.nics})
		found.driver, _ = s.lib.SystemGetDriverVersion() // empty if it fails
		return found, nil
	})
	if err == nil || len(s.last.nics) > 0 && len(s.last.nics[0].Paths) != len(gpus) {
		s.last = found
	}
	if err != nil {
		inv.Warnings = append(inv.Warnings, "the NICs and PCIe links cannot be read in time, so their last state stays in use")
	}
	spec.NICs, inv.Virtualised, inv.NarrowPCIe, inv.DriverVersion = s.last.nics, s.last.virtualised, s.last.narrow, s.last.driver

	var domains []string
	for i, d := range devices {
		if d.unregistered {
			inv.Unregistered = inv.Unregistered.With(i)
		}
		if d.domain != "" && !slices.Contains(domains, d.domain) {
			domains = append(domains, d.domain)
		}
	}
	if len(domains) == 1 { // a node that is parted between cliques is wholly in none
		inv.NVLinkDomain = domains[0]
	}
}

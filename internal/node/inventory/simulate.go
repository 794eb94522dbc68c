package inventory

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// simulateLine is what a topology file says in place of the driver, such as "simulate GPU2 xid 79".
var (
	simulateLine = regexp.MustCompile(`(?i)^[ \t]*simulate[ \t]+GPU[ \t]*(\d+)\b:?(.*)$`)
	profileName  = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([+-][a-z.]+)?$`)
)

// simulation is one such line.
type simulation struct {
	line  int
	gpu   string
	words []string
}

// apply changes the spec's links and the inventory's devices and signs.
func (s simulation) apply(spec *topology.Spec, inv *Inventory) error {
	i, err := strconv.Atoi(s.gpu)
	if err != nil || i >= len(spec.GPUs) {
		return fmt.Errorf("line %d: the matrix has no GPU%.10s", s.line, s.gpu)
	}
	uuid, device, text := spec.GPUs[i].UUID, &inv.Devices[i], strings.Join(s.words, " ")
	xid, xidErr := strconv.ParseUint(strings.TrimPrefix(text, "xid "), 10, 16)
	switch {
	case text == "lost":
		device.Unreachable = true
		inv.Signs = append(inv.Signs, Sign{UUID: uuid, Cause: Lost, Detail: "the topology file says so"})
		cutLinks(spec, i)
	case text == "needs reset":
		inv.Signs = append(inv.Signs, Sign{uuid, XID, XIDRecoveryAction, "the topology file asks for a GPU reset"})
	case len(s.words) == 2 && xidErr == nil:
		inv.Signs = append(inv.Signs, Sign{UUID: uuid, Cause: XID, XID: xid})
	case len(s.words) > 0 && s.words[0] == "mig":
		device.MIG = true
		for _, profile := range s.words[1:] {
			if !profileName.MatchString(profile) {
				return fmt.Errorf("line %d: %.40q is no MIG profile; use one such as 1g.10gb", s.line, profile)
			}
			k := len(device.Slices)
			id := "MIG-" + strings.TrimPrefix(MadeUpUUID(uuid, k), "GPU-")
			device.Slices = append(device.Slices, Slice{UUID: id, Index: k, Profile: profile, GPUInstance: k})
		}
		cutLinks(spec, i)
	default:
		const choices = "lost, needs reset, xid NUMBER or mig PROFILES"
		return fmt.Errorf("line %d: cannot simulate %.40q: use %s", s.line, text, choices)
	}
	return nil
}

// cutLinks takes a GPU's NVLinks away. The file does not tell which PCIe paths are left.
func cutLinks(spec *topology.Spec, i int) {
	for j, link := range spec.Links[i] {
		if link.Kind == topology.NVLink {
			spec.Links[i][j], spec.Links[j][i] = topology.Link{}, topology.Link{}
		}
	}
}

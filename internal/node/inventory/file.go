package inventory

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/gpu-islands/gpu-islands/internal/node/notify"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// pollInterval is how often a topology file is read.
const pollInterval = 500 * time.Millisecond

// File stands in for NVML with a topology file or a preset.
type File struct {
	Name string
	// Node makes the GPUs' made-up UUIDs differ between nodes.
	Node string
}

// Wait returns when the file is due to be read again.
func (File) Wait(ctx context.Context) { notify.Sleep(ctx, pollInterval) }

// Discover reads the file anew.
func (f File) Discover() (Inventory, error) {
	file, err := Load(f.Name)
	if err := cmp.Or(err, file.noMatrix); err != nil {
		return Inventory{}, err
	}
	spec, inv := file.Topology.Spec(), Inventory{Warnings: file.Warnings}
	for i := range spec.GPUs {
		spec.GPUs[i].UUID = MadeUpUUID(f.Node, i)
		inv.Devices = append(inv.Devices, Device{Node: "/dev/nvidia" + strconv.Itoa(i)})
	}
	for _, s := range file.simulations {
		if err := s.apply(&spec, &inv); err != nil {
			return Inventory{}, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	inv.Topology, err = topology.New(spec)
	return inv, err
}

// MadeUpUUID returns the UUID of a GPU in a topology file. Kubelets checkpoint it, so it must never change.
func MadeUpUUID(node string, index int) string {
	return "GPU-" + uuid.NewSHA1(uuid.NameSpaceDNS, []byte(strconv.Itoa(index)+"."+node+".gpu-islands.io")).String()
}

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

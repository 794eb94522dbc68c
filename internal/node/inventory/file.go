package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpu-islands/gpu-islands/internal/node/notify"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// pollInterval is how often a topology file is read.
const pollInterval = 500 * time.Millisecond

// matrixRow tells a damaged matrix from none.
var matrixRow = regexp.MustCompile(`\bGPU0\b`)

// Capture is a file with the output of "nvidia-smi topo -m", "nvidia-smi nvlink -s" or ibstatus, or of several.
type Capture struct {
	// Topology is nil if there is no matrix, and noMatrix then says so.
	Topology *topology.Topology
	noMatrix error
	// Ports are those of ibstatus that the topology does not have.
	Ports []topology.NIC
	Links []LinkStatus
	// DriverErrors are the lines in which nvidia-smi says that it cannot reach the driver or a GPU.
	DriverErrors []string
	// Damage says why the other commands' output was left out, if it was. Warnings has it too.
	Damage error
	// Warnings start with the file's name, as errors do.
	Warnings    []string
	simulations []simulation
}

// Matrix returns the topology, or why there is none.
func (c Capture) Matrix() (*topology.Topology, error) { return c.Topology, c.noMatrix }

// Load reads a file. If no file has that name, it returns the preset that does.
func Load(name string) (Capture, error) {
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		if preset, ok := topology.Preset(name); ok {
			return Capture{Topology: preset}, nil
		}
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		presets := strings.Join(topology.PresetNames(), ", ")
		return Capture{}, fmt.Errorf("%q is neither a file nor a preset (%s)", name, presets)
	}
	if err != nil {
		return Capture{}, err
	}
	defer file.Close()
	return Read(file, name)
}

// Read is [Load] for a stream.
func Read(input io.Reader, name string) (Capture, error) {
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, topology.MaxTextSize+1))
	if err != nil {
		return Capture{}, err
	}
	if len(text) > topology.MaxTextSize {
		_, _, refusal := topology.Parse(text)
		return Capture{}, fmt.Errorf("%s: %w", name, refusal)
	}
	rest, beside, damage := cutCaptures(string(text))
	file, others := Capture{Damage: damage, simulations: beside.simulations}, len(beside.Ports)+len(beside.Links)
	if others+len(file.simulations) > 0 {
		text = []byte(rest)
	}
	t, problems, err := topology.Parse(text)
	if err != nil {
		file.noMatrix = fmt.Errorf("%s: %w", name, err)
		damagedMatrix := matrixRow.Match(driverError.ReplaceAll(text, nil))
		if others == 0 && damage == nil || damagedMatrix {
			return Capture{}, file.noMatrix
		}
	}
	for _, problem := range problems {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%s: %v", name, problem))
	}
	file.Topology = t
	whole, err := file.With(beside)
	if err = cmp.Or(file.Damage, err); err != nil {
		file.Damage = fmt.Errorf("%s: %w", name, err)
		file.Warnings = append(file.Warnings, file.Damage.Error())
		return file, nil
	}
	return whole, nil
}

// With adds another file of the same machine. That must have no matrix.
func (c Capture) With(other Capture) (Capture, error) {
	gpuName := func(s LinkStatus) string { return "GPU" + strconv.Itoa(s.GPU) }
	links, linksErr := once(slices.Concat(c.Links, other.Links), gpuName)
	ports, err := once(slices.Concat(c.Ports, other.Ports), topology.NIC.String)
	c.Links, c.Ports, c.DriverErrors = links, ports, slices.Concat(c.DriverErrors, other.DriverErrors)
	if err = cmp.Or(linksErr, err); err == nil && c.Topology != nil {
		spec := c.Topology.Spec()
		spec.NICs, c.Ports = withPorts(spec.NICs, c.Ports)
		c.Topology, err = topology.New(spec)
	}
	return c, err
}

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

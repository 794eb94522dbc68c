package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/capture"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// machine gives the pairs that cut selects the link instead.
func machine(t *testing.T, name, preset string, cut func(i, j int) bool, instead topology.Link) Machine {
	found, _ := inventory.File{Name: preset, Node: "node"}.Discover()
	spec := found.Topology.Spec()
	spec.Links = topology.Matrix(len(spec.GPUs), func(i, j int) topology.Link {
		if cut != nil && cut(i, j) {
			return instead
		}
		return found.Topology.Link(i, j)
	})
	built, err := topology.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return Machine{Name: name, Capture: capture.Capture{Topology: built}}
}

func TestFindings(t *testing.T) {
	pcie := topology.Link{Kind: topology.SYS}
	whole := func(name, preset string, status v1alpha1.GPUTopologyStatus) Machine {
		m := machine(t, name, preset, nil, pcie)
		m.Status = status
		return m
	}
	well, uuid := v1alpha1.GPUTopologyStatus{}, inventory.MadeUpUUID("node", 0)
	ofFirst, all := func(i, _ int) bool { return i == 0 }, func(int, int) bool { return true }
	inMIGMode, unregistered := machine(t, "a", "hgx-h100", ofFirst, pcie), machine(t, "a", "hgx-h100", ofFirst, pcie)
	inMIGMode.Status.Shared, unregistered.Status.Unregistered = []v1alpha1.SharedGPU{{UUID: uuid}}, []string{uuid}
	oneBridge, firstPair := func(i, j int) bool { return i > 0 && j == i+4 }, func(_, j int) bool { return j == 1 }
	driver := func(version string) v1alpha1.GPUTopologyStatus {
		return v1alpha1.GPUTopologyStatus{DriverVersion: version}
	}
	for name, test := range map[string]struct {
		machines []Machine
		want     []string
	}{
		"one bridge between the quads": {
			[]Machine{machine(t, "a", "dgx1-v100", oneBridge, pcie)},
			[]string{"fault nvlink-hops a: NVLink paths take more than two hops: GPU1 to GPU5"},
		},
		"a GPU short of a link": {
			[]Machine{machine(t, "a", "hgx-h100", ofFirst, topology.NV(17))},
			[]string{"fault nvlinks a: other GPUs have 18 NVLinks to the switch, but GPU0 has 17"},
		},
		"a pair that the switch parts": {
			[]Machine{machine(t, "a", "hgx-h100", firstPair, pcie)},
			[]string{"fault nvlinks a: GPU0 has no NVLink to GPU 1"},
		},
		"a node short of a link": {
			[]Machine{machine(t, "a", "hgx-h100", all, topology.NV(16)), whole("b", "hgx-h100", well)},
			[]string{"fault nvlinks a: each NVIDIA H100 80GB HBM3 is built with 18 NVLinks to the switch"},
		},
		"a bridge is missing": {
			[]Machine{machine(t, "a", "bridged-pairs", ofFirst, pcie), whole("b", "bridged-pairs", well)},
			[]string{"fault nvlinks a: on other"},
		},
		"a node without bridges": {
			[]Machine{machine(t, "a", "bridged-pairs", all, pcie), whole("b", "bridged-pairs", well)},
			[]string{"note nvlinks a"},
		},
		"MIG is no fault": {[]Machine{inMIGMode, whole("b", "hgx-h100", well)}, nil},
		"an unregistered GPU": {
			[]Machine{unregistered},
			[]string{"fault fabric a: the NVSwitch fabric has not registered GPU 0,"},
		},
		"models and drivers": {
			[]Machine{whole("a", "pcie", driver("570")), whole("b", "dgx2", driver("580"))},
			[]string{"warning driver-versions : driver versions differ: 570 on a; 580 on b", "note gpu-models"},
		},
		"what the plugin reports": {
			[]Machine{whole("a", "ring4", v1alpha1.GPUTopologyStatus{
				DegradedLinks: []v1alpha1.DegradedLink{{GPUs: []int32{0, 1}, Was: "NV2", Now: "NV1"}},
				NarrowPCIe: []v1alpha1.NarrowLink{
					{Device: "GPU1", Width: 8, MaxWidth: 16, SlotWidth: 8},
					{Device: "mlx5_0", Width: 4, MaxWidth: 16},
				},
				Unhealthy: []v1alpha1.UnhealthyGPU{
					{UUID: uuid, Cause: v1alpha1.CauseCordoned},
					{UUID: uuid, Reason: "XID 79"},
				},
			})},
			[]string{
				"fault nvlinks a: links have narrowed", "fault pcie-width a: mlx5_0",
				"fault gpu-health a: GPU0 is out of service: XID 79", "note pcie-width a: GPU1", "note gpu-health",
			},
		},
	} {
		found := Run(test.machines, nil, nil).Findings
		if !slices.EqualFunc(found, test.want, func(f Finding, want string) bool {
			got := fmt.Sprintf("%s %s %s: %s", f.Severity, f.Check, f.Node, f.Message)
			return strings.HasPrefix(got, want) && f.Remedy != ""
		}) {
			t.Errorf("%s: got %+v, want %q", name, found, test.want)
		}
	}
}

func TestCaptures(t *testing.T) {
	gpu := func(index int, model string, active, inactive int) string {
		return fmt.Sprintf("GPU %d: %s (UUID: GPU-a)\n", index, model) +
			strings.Repeat("\tLink 0: 25 GB/s\n", active) + strings.Repeat("\tLink 0: <inactive>\n", inactive)
	}
	const a100, v100, port = "A100-SXM4", "V100-SXM2", "Infiniband device 'a' port 1 status:\nstate: "
	const lost = "Unable to determine the device handle for GPU0: 0000:DB:00.0: Unknown Error\n"
	mesh := gpu(0, v100, 4, 2) + gpu(1, v100, 4, 2) + gpu(2, v100, 5, 1) + gpu(3, v100, 5, 1)
	for text, want := range map[string]string{
		gpu(0, a100, 11, 1) + gpu(1, a100, 11, 1) + gpu(2, a100, 12, 0): "fault fault",
		mesh:                                     "note note note note",
		gpu(0, a100, 12, 0) + gpu(1, a100, 5, 0): "warning",
		gpu(0, a100, 0, 0) + gpu(0, a100, 12, 0) + gpu(0, a100, 12, 0):         "",
		gpu(0, a100, 11, 1) + gpu(0, a100, 12, 0):                              "damaged",
		strings.ReplaceAll(gpu(0, a100, 12, 0), "\n", " "):                     "damaged",
		port + "1: DOWN\n" + port + "4: ACTIVE\n":                              "damaged",
		port + "4: ACTIVE <-- good\n":                                          "",
		"Failed to initialize NVML: version mismatch\n" + port + "4: ACTIVE\n": "fault",
		gpu(0, a100, 12, 0) + lost:                                             "fault",
	} {
		file, err := capture.Read(strings.NewReader(text), "file")
		var got []string
		if file.Damaged != nil {
			got = []string{"damaged"}
		}
		for _, f := range Run([]Machine{{Capture: file}}, nil, nil).Findings {
			got = append(got, string(f.Severity))
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s\ngot %v, %v; want %s", text, got, err, want)
		}
	}
}

// TestHealthyMachines reads the presets, and any real outputs in the folder that TOPOLOGY_CORPUS names.
func TestHealthyMachines(t *testing.T) {
	sources := topology.PresetNames()
	if dir := os.Getenv("TOPOLOGY_CORPUS"); dir != "" {
		files, _ := filepath.Glob(filepath.Join(dir, "*.txt"))
		sources = append(sources, files...)
	}
	var machines []Machine
	for _, source := range sources {
		file, err := capture.Load(source)
		if err != nil {
			t.Fatal(err)
		}
		machines = append(machines, Machine{Name: source, Capture: file})
	}
	for _, f := range Run(machines, nil, nil).Findings {
		if f.Severity != Note {
			t.Errorf("%+v", f)
		}
	}
}

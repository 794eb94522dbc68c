package nvml

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/statefile"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const memoryVersion = 1

// memory holds each GPU as it last answered, so that a lost one keeps its ID, also when the plugin restarts.
// A reboot clears it, since GPUs may have been replaced.
type memory struct {
	Version int        `json:"version"`
	BootID  string     `json:"bootID"`
	GPUs    []identity `json:"gpus"`
	// Errors is by UUID.
	Errors map[string]memoryErrors `json:"memoryErrors,omitempty"`
	// Most counts the most GPUs that have answered at once. It outlasts reboots.
	Most int `json:"most,omitempty"`

	// watched holds the GPUs whose errors this process has read.
	watched map[string]bool
	unsaved bool
	file    statefile.File[memory]
}

type identity struct {
	UUID  string `json:"uuid"`
	Model string `json:"model,omitempty"`
	BusID string `json:"busID,omitempty"`
	NUMA  []int  `json:"numaNodes,omitempty"`
	CPUs  string `json:"cpus,omitempty"`
	inventory.Device
}

func (m memory) Check() error {
	seen := map[string]bool{"": true}
	for _, gpu := range m.GPUs {
		if seen[gpu.UUID] {
			return fmt.Errorf("the entry for GPU %q is damaged", gpu.UUID)
		}
		seen[gpu.UUID] = true
	}
	return statefile.CheckVersion(m.Version, memoryVersion)
}

func loadMemory(host Host) *memory {
	file := statefile.In[memory](host.PluginDir, "gpus.json")
	m := &memory{Version: memoryVersion, BootID: statefile.BootID(host.Proc), file: file}
	m.Errors, m.watched = map[string]memoryErrors{}, map[string]bool{}
	stored := m.file.Load()
	if m.Most = min(stored.Most, topology.MaxGPUs); stored.BootID == m.BootID {
		m.GPUs = stored.GPUs
		maps.Copy(m.Errors, stored.Errors)
	}
	return m
}

var hung = inventory.Sign{
	Cause: inventory.Hung, Detail: "a call to the driver for this GPU has taken more than " + answerTime.String(),
}

// unreachable stands in for a GPU that does not answer, so that the others keep their indexes. gpu is what it said.
func unreachable(gpu topology.GPU, err error) device {
	sign := inventory.Sign{Cause: inventory.Lost, Detail: err.Error()}
	if errors.Is(err, errNoAnswer) {
		sign = hung
	}
	return device{GPU: gpu, Device: inventory.Device{Unreachable: true}, signs: []inventory.Sign{sign}}
}

// complete gives unreachable GPUs their identities, and adds those that the driver no longer lists.
func (m *memory) complete(devices []device) []device {
	missing := slices.DeleteFunc(slices.Clone(m.GPUs), func(known identity) bool {
		return slices.ContainsFunc(devices, func(d device) bool { return d.UUID == known.UUID && !d.Unreachable })
	})
	for i := range devices {
		d := &devices[i]
		isIt := func(known identity) bool { return known.UUID == d.UUID }
		if k := slices.IndexFunc(m.GPUs, isIt); k >= 0 && d.slicesUnread {
			d.Slices = m.GPUs[k].Slices
		}
		if !d.Unreachable {
			continue
		}
		if d.UUID == "" && i < len(m.GPUs) {
			d.UUID = m.GPUs[i].UUID
		}
		switch k := slices.IndexFunc(missing, isIt); {
		case k >= 0:
			d.recall(missing[k])
			missing = slices.Delete(missing, k, k+1)
		case d.BusID == "": // it has said nothing, and another GPU has the UUID that was at its index
			d.UUID = fmt.Sprintf("GPU-lost-%d", i)
		}
	}
	for _, known := range missing {
		if known.Node != "" { // otherwise it was a stand-in for one that answers now
			d := unreachable(topology.GPU{}, errors.New("the driver no longer lists it"))
			d.recall(known)
			devices = append(devices, d)
		}
	}
	return devices
}

func (d *device) recall(known identity) {
	d.GPU = topology.GPU{UUID: known.UUID, Model: known.Model, BusID: known.BusID, NUMA: known.NUMA, CPUs: known.CPUs}
	d.Device = known.Device
	d.Unreachable = true
}

// keep writes only on change.
func (m *memory) keep(devices []device) {
	var gpus []identity
	answering := 0
	for _, d := range devices {
		if !d.Unreachable {
			answering++
		}
		d.Unreachable, d.Unverified = false, false
		gpus = append(gpus, identity{d.UUID, d.Model, d.BusID, d.NUMA, d.CPUs, d.Device})
	}
	if reflect.DeepEqual(gpus, m.GPUs) && answering <= m.Most && !m.unsaved {
		return
	}
	m.GPUs, m.Most, m.unsaved = gpus, max(m.Most, answering), false
	if err := m.file.Save(*m); err != nil {
		slog.Error("saving the GPUs' identities", "error", err)
	}
}

// Package nvml discovers GPUs through the driver's management library. It is the project's only cgo.
package nvml

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/info"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// answerTime is how long a GPU may take over all the questions of one discovery. A healthy one takes milliseconds.
	answerTime = 10 * time.Second
	// initTime is longer, since GPUs without persistence mode are set up one after another.
	initTime = 2 * time.Minute
)

// starting guards the loading of the library, of which a process has one.
var starting watchdog

// Host is the machine around the driver.
type Host struct {
	// Sys, Proc and Dev are the trees at /sys, /proc and /dev.
	Sys, Proc, Dev fs.FS
	// PluginDir is the kubelet's, and CDIDir the container runtime's.
	PluginDir, CDIDir string
}

// Source reads a node's GPUs. Discover and Wait are for one goroutine.
type Source struct {
	lib      nvml.Interface
	host     Host
	watchdog watchdog
	xids     *xidWatch
	memory   *memory
	// hadControl is true if the driver's control node could be opened at first.
	hadControl bool
	// paths holds the last answers about each pair, by their UUIDs.
	paths map[[2]string]path
	last  surroundings
	// rdma is used only under the watchdog, which lets one reading run at a time.
	rdma inventory.RDMA
	// handles holds the GPUs and slices that answered the last discovery, by UUID.
	handles atomic.Pointer[map[string]nvml.Device]
}

// Open loads the driver's library, from under driverRoot if it is there. It stays loaded until the process ends,
// because a call on a lost GPU may still be blocked in it.
func Open(host Host, driverRoot string) (*Source, error) {
	var options []nvml.LibraryOption
	if library, err := config.FindNVML(driverRoot); err == nil {
		options = append(options, nvml.WithLibraryPath(library))
	}
	return open(nvml.New(options...), host)
}

func open(lib nvml.Interface, host Host) (*Source, error) {
	// After a failed Init, any other call kills the process in the loader.
	ret, err := within(&starting, "init", initTime, func() (nvml.Return, error) { return lib.Init(), nil })
	if err != nil {
		const advice = "a GPU may hang, so check nvidia-smi and the kernel's log on the node"
		return nil, fmt.Errorf("%w after %v; %s", err, initTime, advice)
	}
	family, _ := fs.ReadFile(host.Sys, "devices/soc0/family") // most machines have none
	switch {
	case ret == nvml.SUCCESS:
		s := &Source{lib: lib, host: host, xids: newXIDWatch(lib), memory: loadMemory(host)}
		s.rdma.Sys, s.paths, s.hadControl = host.Sys, map[[2]string]path{}, s.openControl() == nil
		return s, nil
	case strings.HasPrefix(strings.ToLower(string(family)), "tegra"):
		return nil, config.ErrTegra
	case ret == nvml.ERROR_LIBRARY_NOT_FOUND:
		return nil, errors.New("no NVIDIA driver found: libnvidia-ml.so.1 cannot be loaded. " +
			"Install the driver and the NVIDIA Container Toolkit, and run this container under the nvidia runtime " +
			"(chart value plugin.runtimeClassName). To try gpu-islands without GPUs, pass --topology-file two-islands")
	}
	return nil, fmt.Errorf("the NVIDIA driver does not answer: %w. Check that nvidia-smi works on the node; "+
		"after a driver upgrade, reload the kernel module or reboot", ret)
}

// has reports whether the driver has a function. Calling one that it lacks kills the process.
func (s *Source) has(function string) bool { return s.lib.Extensions().LookupSymbol(function) == nil }

// Discover reads every GPU anew. A GPU that does not answer is a fault of that GPU alone.
func (s *Source) Discover() (inventory.Inventory, error) {
	devices, err := s.readDevices()
	if err != nil {
		return inventory.Inventory{}, err
	}
	s.readPaths(devices)
	warnOfUnseenPeers(devices)
	var inv inventory.Inventory
	var spec topology.Spec
	handles := map[string]nvml.Device{}
	for i, d := range devices {
		s.memory.judgeErrors(&d)
		maps.Copy(handles, d.sliceHandles)
		if d.handle != nil {
			handles[d.UUID] = d.handle
		}
		spec.GPUs, inv.Devices = append(spec.GPUs, d.GPU), append(inv.Devices, d.Device)
		for _, sign := range d.signs {
			sign.UUID = d.UUID
			inv.Signs = append(inv.Signs, sign)
		}
		for _, warning := range d.warnings {
			inv.Warnings = append(inv.Warnings, fmt.Sprintf("GPU%d %s", i, warning))
		}
	}
	s.handles.Store(&handles)
	spec.Links = topology.Matrix(len(devices), func(i, j int) topology.Link { return s.link(devices[i], devices[j]) })
	spec.Interconnect = interconnect(devices, spec.Links)
	s.survey(devices, &spec, &inv)
	if inv.Topology, err = topology.New(spec); err != nil {
		return inv, err
	}
	s.memory.keep(devices)
	inv.MostGPUs, inv.Signs = s.memory.Most, append(inv.Signs, s.xids.take(devices)...)
	return inv, nil
}

// readDevices asks all GPUs at once, so that one that hangs delays the others by answerTime only once.
func (s *Source) readDevices() ([]device, error) {
	count, err := within(&s.watchdog, "count", answerTime, func() (int, error) {
		count, ret := s.lib.DeviceGetCount()
		return count, failure("counting GPUs", ret)
	})
	switch known := len(s.memory.GPUs); {
	case err != nil && known == 0:
		return nil, err
	case err != nil:
		count = known // each then speaks for itself
	case count+known == 0:
		return nil, errors.New("the driver shows no GPU; " +
			"check nvidia-smi, and that the container has NVIDIA_VISIBLE_DEVICES=all")
	}

	devices, failures := make([]device, count), make([]error, count)
	var readers sync.WaitGroup
	for i := range devices {
		readers.Go(func() {
			read := func() (device, error) { return s.readDevice(i) }
			d, err := within(&s.watchdog, strconv.Itoa(i), answerTime, read)
			if err != nil {
				d = unreachable(d.GPU, err)
			}
			devices[i], failures[i] = d, err
		})
	}
	readers.Wait()
	if err := s.checkAccess(failures); err != nil {
		return nil, err
	}
	if count > 0 && !slices.ContainsFunc(devices, func(d device) bool { return !info.IsIntegratedGPUName(d.Model) }) {
		return nil, config.ErrTegra
	}
	return s.memory.complete(devices), nil
}

func failure(doing string, ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, ret)
}

// surroundings is what is read of the machine around the GPUs.
type surroundings struct {
	nics        []topology.NIC
	narrow      []v1alpha1.NarrowLink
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
		const late = "the NICs and PCIe links cannot be read in time, so their last state stays in use"
		inv.Warnings = append(inv.Warnings, late)
	}
	spec.NICs, inv.Virtualised = s.last.nics, s.last.virtualised
	inv.NarrowPCIe, inv.DriverVersion = s.last.narrow, s.last.driver

	var domains []string
	for i, d := range devices {
		if d.unregistered {
			inv.Unregistered = inv.Unregistered.With(i)
		}
		inv.DomainDown = inv.DomainDown || d.domainDown
		if d.domain != "" && !slices.Contains(domains, d.domain) {
			domains = append(domains, d.domain)
		}
	}
	if len(domains) == 1 && !inv.DomainDown { // a node that is parted between cliques is wholly in none
		inv.NVLinkDomain = domains[0]
	}
}

var errNoAnswer = errors.New("the driver does not answer")

// watchdog bounds calls into the driver, which cannot be interrupted. It holds the keys of those under way.
type watchdog struct{ running sync.Map }

// within gives up on work after the limit, with errNoAnswer. While abandoned work goes on, more under its key is
// refused at once, so that a GPU that hangs costs one thread and one wait. work must share nothing with its caller.
func within[T any](w *watchdog, key string, limit time.Duration, work func() (T, error)) (none T, _ error) {
	if _, busy := w.running.LoadOrStore(key, true); busy {
		return none, errNoAnswer
	}
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer w.running.Delete(key)
		result, err = work()
	}()
	select {
	case <-done:
		return result, err
	case <-time.After(limit):
		return none, errNoAnswer
	}
}

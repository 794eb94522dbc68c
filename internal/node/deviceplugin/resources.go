package deviceplugin

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const replicaSeparator = "::"

// The kubelet takes a resource's devices in one message of 4 MiB. Each takes its ID, and deviceOverhead at most.
const maxDeviceList, deviceOverhead = 4 << 20, 32

// Device is a GPU, a slice, or a replica of either.
type Device struct {
	// ID is the kubelet's name for it.
	ID string
	inventory.Part
	nodes []string
}

// Split returns the UUID of the GPU or slice in a device's ID, and whether the device is a replica.
func Split(id string) (uuid string, replica bool) {
	uuid, _, replica = strings.Cut(id, replicaSeparator)
	return uuid, replica
}

// Resources are what a node serves. They are not changed once they are in use.
type Resources struct {
	Settings config.Settings
	// Devices holds each resource's devices, in index order.
	Devices map[string][]Device
	// Whole holds the GPUs that are served as they are. Only these count as linked.
	Whole topology.Set
	// Channels are the IMEX channels that exist.
	Channels []string
	// CDI starts as if the specs had everything.
	CDI      inventory.CDI
	Warnings []string

	controlNodes []string
	// forms says how each part is served, by UUID.
	forms map[string]form
	// overlaps gives the GPU of each part that is not served because the GPU is cut up differently.
	overlaps map[string]string
}

type form struct {
	resource string
	replicas bool
}

// NewResources returns those of an inventory. exists tells whether the host has a device node.
// With an error, they are those of a node that serves nothing.
func NewResources(s config.Settings, inv inventory.Inventory, exists func(node string) bool) (*Resources, error) {
	r := &Resources{Settings: s, Devices: map[string][]Device{}, forms: map[string]form{}}
	r.CDI.Features, r.overlaps = s.Features(), map[string]string{}
	if err := checkSingle(s, inv); err != nil {
		return r, err
	}
	if err := r.findNodes(exists); err != nil {
		return r, err
	}
	inMIGMode := func(d inventory.Device) bool { return d.MIG }
	onlySlices := s.MIG == config.MIGSingle && slices.ContainsFunc(inv.Devices, inMIGMode)
	unused := maps.Clone(s.TimeSlicing.Replicas)
	for _, part := range inv.Parts() {
		gpu := inv.Devices[part.GPU]
		sliced := gpu.MIG && s.MIG != config.MIGNone
		if sliced && len(gpu.Slices) == 0 {
			r.warn("GPU %d is in MIG mode and has no slices, so it is not served", part.GPU)
		}
		// A GPU that has never answered is unknown, and must not turn a resource of slices into one of GPUs.
		if sliced != (part.Slice != nil) || gpu.Node == "" && onlySlices {
			r.overlaps[part.UUID] = inv.Topology.GPU(part.GPU).UUID
			continue
		}
		name := r.add(part, gpu)
		delete(unused, name)
		devices := r.Devices[r.forms[part.UUID].resource]
		if len(devices)*(len(part.UUID)+deviceOverhead) > maxDeviceList {
			r.Devices, r.forms, r.Whole = map[string][]Device{}, map[string]form{}, 0
			return r, fmt.Errorf("%d replicas of each %s are more devices than the kubelet takes; use fewer",
				s.TimeSlicing.Replicas[name], name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		r.warn("ignoring the replicas of %s, since the node has no such resource", name)
	}
	return r, nil
}

func (r *Resources) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// add serves a part, and returns its resource's name before any renaming.
func (r *Resources) add(part inventory.Part, gpu inventory.Device) string {
	name, device := names.GPUResource, Device{ID: part.UUID, Part: part, nodes: []string{gpu.Node}}
	if part.Slice != nil {
		device.nodes = append(device.nodes, part.Slice.Nodes...)
		if r.Settings.MIG == config.MIGMixed {
			name = names.MIGResourcePrefix + strings.ReplaceAll(part.Slice.Profile, "+", ".")
		}
	}
	replicas := r.Settings.TimeSlicing.Replicas[name]
	if replicas == 0 {
		r.Devices[name], r.forms[part.UUID] = append(r.Devices[name], device), form{resource: name}
		if part.Slice == nil {
			r.Whole = r.Whole.With(part.GPU)
		}
		return name
	}
	served := name
	if r.Settings.TimeSlicing.Rename {
		served += names.SharedSuffix
	}
	r.forms[part.UUID] = form{resource: served, replicas: true}
	for n := range replicas {
		device.ID = part.UUID + replicaSeparator + strconv.Itoa(n)
		r.Devices[served] = append(r.Devices[served], device)
	}
	return name
}

// checkSingle refuses a node on which nvidia.com/gpu would stand for devices of different sizes.
func checkSingle(s config.Settings, inv inventory.Inventory) error {
	if s.MIG != config.MIGSingle {
		return nil
	}
	var on, off topology.Set
	profiles := sets.New[string]()
	for i, device := range inv.Devices {
		if device.MIG {
			on = on.With(i)
		} else if device.Node != "" {
			off = off.With(i)
		}
		for _, slice := range device.Slices {
			profiles.Insert(slice.Profile)
		}
	}
	switch {
	case on != 0 && off != 0:
		return fmt.Errorf("the MIG strategy single needs MIG mode on all GPUs or on none, "+
			"but it is on for %s and off for %s; use the strategy mixed", on, off)
	case len(profiles) > 1:
		return fmt.Errorf("the MIG strategy single needs slices of one profile, but there are %s; "+
			"use the strategy mixed", strings.Join(sets.List(profiles), " and "))
	}
	return nil
}

// Names returns the resources' names in order.
func (r *Resources) Names() []string { return slices.Sorted(maps.Keys(r.Devices)) }

// find returns the devices with these IDs, in index order, and the IDs that the resource does not have.
func (r *Resources) find(resource string, ids []string) (found []Device, unknown []string) {
	wanted := sets.New(ids...)
	for _, device := range r.Devices[resource] {
		if wanted.Has(device.ID) {
			found = append(found, device)
			wanted.Delete(device.ID)
		}
	}
	return found, sets.List(wanted)
}

// serves reports whether a GPU or slice is served, by itself or as replicas.
func (r *Resources) serves(uuid string) bool { return r.forms[uuid].resource != "" }

// clash returns the UUID of what must not be handed out while a pod has a device that is now served in another form,
// since the kubelet takes that to be free. Replicas do not clash with replicas, whose pods expect to share.
func (r *Resources) clash(resource, id string) (uuid string, clashes bool) {
	uuid, replica := Split(id)
	if gpu, ok := r.overlaps[uuid]; ok {
		return gpu, true
	}
	now := r.forms[uuid]
	return uuid, r.serves(uuid) && now != form{resource: resource, replicas: replica} && (!replica || !now.replicas)
}

// sameDevices reports whether both have the same resources and IDs.
func (r *Resources) sameDevices(other *Resources) bool {
	return maps.EqualFunc(r.Devices, other.Devices, func(a, b []Device) bool {
		return slices.EqualFunc(a, b, func(x, y Device) bool { return x.ID == y.ID })
	})
}

// socketOf returns the name of a resource's socket. NVIDIA's plugin uses the same, so each can see the other.
func socketOf(resource string) string {
	return "nvidia-" + strings.TrimPrefix(resource, names.ResourcePrefix) + ".sock"
}

func resourceAt(socket string) string {
	return names.ResourcePrefix + strings.TrimSuffix(strings.TrimPrefix(socket, "nvidia-"), ".sock")
}

// isSocket reports whether a plugin for GPUs, slices or replicas would use this name.
func isSocket(name string) bool {
	return names.IsDeviceResource(resourceAt(name)) && socketOf(resourceAt(name)) == name
}

// prefer chooses among slices or replicas, which have no links to go by. A second replica of a device is of no use to
// a container, so it comes last. The answer includes given, and is short if too few are free.
func (r *Resources) prefer(resource string, free, given []Device, size int) (ids []string) {
	own, taken := map[string]int{}, map[string]bool{}
	for _, device := range given {
		ids, taken[device.ID] = append(ids, device.ID), true
		own[device.UUID]++
	}
	var uuids []string
	left, total := map[string][]string{}, map[string]int{}
	for _, device := range free {
		if taken[device.ID] {
			continue
		}
		if left[device.UUID] == nil {
			uuids = append(uuids, device.UUID)
		}
		left[device.UUID] = append(left[device.UUID], device.ID)
	}
	for _, device := range r.Devices[resource] {
		total[device.UUID]++
	}
	for len(ids) < size && len(uuids) > 0 {
		best := slices.MinFunc(uuids, func(a, b string) int {
			byUse := total[a] - len(left[a]) - (total[b] - len(left[b]))
			if r.Settings.SharingPolicy == config.Packed {
				byUse = -byUse
			}
			return cmp.Or(min(own[a], 1)-min(own[b], 1), byUse)
		})
		ids, left[best] = append(ids, left[best][0]), left[best][1:]
		own[best]++
		uuids = slices.DeleteFunc(uuids, func(uuid string) bool { return len(left[uuid]) == 0 })
	}
	return ids
}

// controlNodes belong to the driver and not to a GPU. Each exists only if its kernel module is loaded.
var controlNodes = []string{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}

const channelPrefix = "/dev/nvidia-caps-imex-channels/channel"

// OnHost returns a test for device nodes. It looks under the mounted driver root, among those that the
// container runtime has given to the plugin, and where they are if the plugin runs in no container.
func OnHost(s config.Settings) func(node string) bool {
	return func(node string) bool {
		return slices.ContainsFunc([]string{s.ContainerDriverRoot, "/", s.DevRoot}, func(root string) bool {
			_, err := os.Stat(filepath.Join(root, node))
			return err == nil
		})
	}
}

func (r *Resources) findNodes(exists func(string) bool) error {
	r.controlNodes = slices.DeleteFunc(slices.Clone(controlNodes), func(node string) bool { return !exists(node) })
	for _, channel := range r.Settings.IMEXChannels {
		switch node := channelPrefix + strconv.Itoa(channel); {
		case exists(node):
			r.Channels = append(r.Channels, strconv.Itoa(channel))
		case r.Settings.IMEXRequired:
			const missing = "IMEX channel %d is required, but there is no %s under the driver root at %s"
			return fmt.Errorf(missing, channel, node, r.Settings.ContainerDriverRoot)
		default:
			r.warn("ignoring IMEX channel %d, since there is no %s", channel, node)
		}
	}
	return nil
}

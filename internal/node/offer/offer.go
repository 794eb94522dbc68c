// Package offer turns a node's GPUs into the resources and devices that the kubelet sees, and words the replies
// to its allocations. Names and replies are those of NVIDIA's plugin, so that the two can be swapped under running pods.
package offer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const replicaSeparator = "::"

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

// Offer is what a node serves. It is not changed once it is in use.
type Offer struct {
	Settings settings.Settings
	// Resources holds each resource's devices, in index order.
	Resources map[string][]Device
	// Whole holds the GPUs that are served as they are. Only these count as linked.
	Whole topology.Set
	// Channels are the IMEX channels that exist.
	Channels []int
	// CDI starts as if the specs had everything.
	CDI      CDI
	Warnings []string

	controlNodes []string
	// forms says how each part is served, by UUID.
	forms map[string]form
	// overlaps gives the GPU of each part that is not served because the GPU is cut up differently.
	overlaps map[string]string
}

// CDI is what the specs on disk can give.
type CDI struct {
	Features []settings.Feature
	// Missing says for each part that they lack why, by UUID.
	Missing map[string]string
}

type form struct {
	resource string
	replicas bool
}

// New returns the offer for an inventory. exists tells whether the host has a device node.
// With an error, the offer is that of a node that serves nothing.
func New(s settings.Settings, inv inventory.Inventory, exists func(node string) bool) (*Offer, error) {
	o := &Offer{Settings: s, Resources: map[string][]Device{}, CDI: CDI{Features: s.Features()}, forms: map[string]form{}, overlaps: map[string]string{}}
	if err := checkSingle(s, inv); err != nil {
		return o, err
	}
	if err := o.findNodes(exists); err != nil {
		return o, err
	}
	unused := maps.Clone(s.TimeSlicing.Replicas)
	for _, part := range inv.Parts() {
		gpu := inv.Devices[part.GPU]
		sliced := gpu.MIG && s.MIG != settings.MIGNone
		if sliced && len(gpu.Slices) == 0 {
			o.Warnings = append(o.Warnings, fmt.Sprintf("GPU %d is in MIG mode and has no slices, so it is not served", part.GPU))
		}
		// Nothing is known of a GPU that has never answered, so it must not turn a resource of slices into one of GPUs.
		if sliced != (part.Slice != nil) || gpu.Node == "" && s.MIG == settings.MIGSingle && slices.ContainsFunc(inv.Devices, inMIGMode) {
			o.overlaps[part.UUID] = inv.Topology.GPU(part.GPU).UUID
			continue
		}
		delete(unused, o.add(part, gpu))
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		o.Warnings = append(o.Warnings, fmt.Sprintf("ignoring the replicas of %s, since the node has no such resource", name))
	}
	return o, nil
}

func inMIGMode(d inventory.Device) bool { return d.MIG }

// add offers a part, and returns its resource's name before any renaming.
func (o *Offer) add(part inventory.Part, gpu inventory.Device) string {
	name, device := names.GPUResource, Device{ID: part.UUID, Part: part, nodes: []string{gpu.Node}}
	if part.Slice != nil {
		device.nodes = append(device.nodes, part.Slice.Nodes...)
		if o.Settings.MIG == settings.MIGMixed {
			name = names.MIGResourcePrefix + strings.ReplaceAll(part.Slice.Profile, "+", ".")
		}
	}
	replicas := o.Settings.TimeSlicing.Replicas[name]
	if replicas == 0 {
		o.Resources[name], o.forms[part.UUID] = append(o.Resources[name], device), form{resource: name}
		if part.Slice == nil {
			o.Whole = o.Whole.With(part.GPU)
		}
		return name
	}
	served := name
	if o.Settings.TimeSlicing.Rename {
		served += names.SharedSuffix
	}
	o.forms[part.UUID] = form{resource: served, replicas: true}
	for n := range replicas {
		device.ID = part.UUID + replicaSeparator + strconv.Itoa(n)
		o.Resources[served] = append(o.Resources[served], device)
	}
	return name
}

// checkSingle refuses a node on which nvidia.com/gpu would stand for devices of different sizes.
func checkSingle(s settings.Settings, inv inventory.Inventory) error {
	if s.MIG != settings.MIGSingle {
		return nil
	}
	var on, off topology.Set
	profiles := map[string]bool{}
	for i, device := range inv.Devices {
		if device.MIG {
			on = on.With(i)
		} else if device.Node != "" {
			off = off.With(i)
		}
		for _, slice := range device.Slices {
			profiles[slice.Profile] = true
		}
	}
	switch {
	case on != 0 && off != 0:
		return fmt.Errorf("the MIG strategy single needs MIG mode on all GPUs or on none, but it is on for %s and off for %s; use the strategy mixed", on, off)
	case len(profiles) > 1:
		return fmt.Errorf("the MIG strategy single needs slices of one profile, but there are %s; use the strategy mixed", strings.Join(slices.Sorted(maps.Keys(profiles)), " and "))
	}
	return nil
}

// Names returns the resources' names in order.
func (o *Offer) Names() []string { return slices.Sorted(maps.Keys(o.Resources)) }

// IsWhole reports whether a resource stands for whole GPUs.
func (o *Offer) IsWhole(resource string) bool { return resource == names.GPUResource && o.Whole != 0 }

// Find returns the devices with these IDs, in index order, and the IDs that the resource does not have.
func (o *Offer) Find(resource string, ids []string) (found []Device, unknown []string) {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	for _, device := range o.Resources[resource] {
		if wanted[device.ID] {
			found = append(found, device)
			delete(wanted, device.ID)
		}
	}
	return found, slices.Sorted(maps.Keys(wanted))
}

// Serves reports whether a GPU or slice is offered, by itself or as replicas.
func (o *Offer) Serves(uuid string) bool { return o.forms[uuid].resource != "" }

// Clash returns the UUID of what must not be handed out while a pod has a device that is now served in another form, since
// the kubelet takes that to be free. Replicas do not clash with replicas, whose pods expect to share.
func (o *Offer) Clash(resource, id string) (uuid string, clashes bool) {
	uuid, replica := Split(id)
	if gpu, ok := o.overlaps[uuid]; ok {
		return gpu, true
	}
	now := o.forms[uuid]
	return uuid, o.Serves(uuid) && now != form{resource: resource, replicas: replica} && (!replica || !now.replicas)
}

// SameDevices reports whether two offers have the same resources and IDs.
func (o *Offer) SameDevices(other *Offer) bool {
	return maps.EqualFunc(o.Resources, other.Resources, func(a, b []Device) bool {
		return slices.EqualFunc(a, b, func(x, y Device) bool { return x.ID == y.ID })
	})
}

// Socket returns the name of a resource's socket. It is also that of NVIDIA's plugin, so that the two can tell when the other runs.
func Socket(resource string) string {
	return "nvidia-" + strings.TrimPrefix(resource, names.ResourcePrefix) + ".sock"
}

// IsSocket reports whether a plugin for GPUs, slices or replicas would use this name.
func IsSocket(name string) bool {
	resource := names.ResourcePrefix + strings.TrimSuffix(strings.TrimPrefix(name, "nvidia-"), ".sock")
	return names.IsDeviceResource(resource) && Socket(resource) == name
}

package dra

import (
	"context"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// programs holds compiled selectors.
var programs = cel.NewCache(256, cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true})

// pool is what the driver publishes for one node. The driver names it after the node.
type pool struct {
	devices []device
	byName  map[string]*device
}

// device is a GPU, or a part or another form of one.
type device struct {
	*resourcev1.Device
	uuid string
	// whole is true for a GPU that one claim gets to itself, and that another like it can replace.
	whole bool
}

// poolOf takes the latest generation among a node's slices.
func poolOf(published map[string]*resourcev1.ResourceSlice) *pool {
	p, latest := &pool{byName: map[string]*device{}}, int64(0)
	for _, slice := range published {
		latest = max(latest, slice.Spec.Pool.Generation)
	}
	for _, slice := range published {
		if slice.Spec.Pool.Generation != latest {
			continue
		}
		for i := range slice.Spec.Devices {
			p.devices = append(p.devices, deviceOf(&slice.Spec.Devices[i]))
		}
	}
	for i, d := range p.devices {
		p.byName[d.Name] = &p.devices[i]
	}
	return p
}

func deviceOf(published *resourcev1.Device) device {
	d := device{Device: published}
	if d.uuid = d.attribute("parentUUID"); d.uuid == "" {
		d.uuid = d.attribute("uuid")
	}
	shared := d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations
	d.whole = d.isGPU() && d.uuid != "" && !shared && len(d.BindingConditions) == 0
	return d
}

func (d device) isGPU() bool { return d.attribute("type") == "gpu" }

// attribute takes a name in the driver's domain, which a slice may spell out or not.
func (d device) attribute(name resourcev1.QualifiedName) string {
	for _, key := range []resourcev1.QualifiedName{name, names.DRADriver + "/" + name} {
		if value := d.Attributes[key].StringValue; value != nil {
			return *value
		}
	}
	return ""
}

// matches takes a selector that fails for one that does not match. kube-scheduler reports the failure.
func (d device) matches(selectors []resourcev1.DeviceSelector) bool {
	input := cel.Device{
		Driver: names.DRADriver, Attributes: d.Attributes, Capacity: d.Capacity,
		AllowMultipleAllocations: d.AllowMultipleAllocations,
	}
	return !slices.ContainsFunc(selectors, func(selector resourcev1.DeviceSelector) bool {
		if selector.CEL == nil {
			return true
		}
		program := programs.GetOrCompile(selector.CEL.Expression)
		if program.Error != nil {
			return true
		}
		matches, _, _ := program.DeviceMatches(context.Background(), input)
		return !matches
	})
}

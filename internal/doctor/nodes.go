package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// reported passes on what the node's plugin or nvidia-smi has found. A machine with a status has a topology.
func reported(m Machine) (found []Finding) {
	add := func(severity Severity, check Check, message, remedy string) {
		found = append(found, Finding{Severity: severity, Check: check, Message: message, Remedy: remedy})
	}
	for _, line := range slices.Compact(slices.Clone(m.DriverErrors)) {
		add(Fault, Health, "nvidia-smi says: "+line, "Read the kernel's log. After a driver upgrade, or for a GPU that has fallen off the bus, reboot.")
	}
	if uuids := m.Status.Unregistered; len(uuids) > 0 {
		gpus, _ := m.Topology.Lookup(uuids)
		add(Fault, Fabric, fmt.Sprintf("the NVSwitch fabric has not registered GPU %s, which cannot use NVLink", gpus),
			"Start Fabric Manager on the node, in the driver's version, and read its log.")
	}
	var pairs []string
	for _, link := range m.Status.DegradedLinks {
		pairs = append(pairs, fmt.Sprintf("GPU%d to GPU%d from %s to %s", link.GPUs[0], link.GPUs[1], link.Was, link.Now))
	}
	if pairs != nil {
		add(Fault, Links, "links have narrowed since the machine started: "+Some(pairs), linkRemedy)
	}
	for _, link := range m.Status.NarrowPCIe {
		message := fmt.Sprintf("%s has a PCIe link of x%d, and could use x%d", link.Device, link.Width, link.MaxWidth)
		if link.SlotWidth == link.Width {
			add(Note, PCIe, message, "Its slot has no more lanes. Move it to a wider one if there is any.")
		} else {
			add(Fault, PCIe, message, "Reseat the card and its riser, and check the slot's lanes in the firmware's settings.")
		}
	}
	for _, out := range m.Status.Unhealthy {
		name := out.UUID
		if gpu, _ := m.Topology.Lookup([]string{out.UUID}); gpu != 0 {
			name = "GPU" + gpu.String()
		}
		if message := name + " is out of service: " + out.Reason; out.Cause == v1alpha1.CauseCordoned {
			add(Note, Health, message, "Take it out of the node's annotation gpu-islands.io/cordon to use it again.")
		} else {
			add(Fault, Health, message, "See to the cause; the GPU comes back by itself once it is well.")
		}
	}
	return found
}

func modelsOf(t *topology.Topology) (models []string) {
	for i := range t.Len() {
		if model := t.GPU(i).Model; model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

func mixedModels(m Machine) []Finding {
	var models []string
	if m.Topology != nil {
		models = modelsOf(m.Topology)
	}
	for _, gpu := range m.Links {
		if !slices.Contains(models, gpu.Model) {
			models = append(models, gpu.Model)
		}
	}
	if len(models) < 2 {
		return nil
	}
	return []Finding{{Severity: Warning, Check: Models, Message: "the node mixes GPU models: " + Some(models),
		Remedy: "A pod gets one model where it can, and otherwise runs at the slowest GPU's pace. Keep one model to a node."}}
}

// differences finds what varies from node to node.
func differences(machines []Machine) (found []Finding) {
	models, drivers := map[string][]string{}, map[string][]string{}
	for _, m := range machines {
		if m.Topology != nil {
			for _, model := range modelsOf(m.Topology) {
				models[model] = append(models[model], m.Name)
			}
		}
		if version := m.Status.DriverVersion; version != "" {
			drivers[version] = append(drivers[version], m.Name)
		}
	}
	list := func(nodesOf map[string][]string) string {
		var parts []string
		for _, value := range slices.Sorted(maps.Keys(nodesOf)) {
			parts = append(parts, value+" on "+Some(nodesOf[value]))
		}
		return strings.Join(parts, "; ")
	}
	if len(models) > 1 && len(machines) > 1 {
		found = append(found, Finding{Severity: Note, Check: Models, Message: "GPU models differ: " + list(models),
			Remedy: "Give a job of several pods a node selector for one model."})
	}
	if len(drivers) > 1 {
		found = append(found, Finding{Severity: Warning, Check: Drivers, Message: "driver versions differ: " + list(drivers),
			Remedy: "Bring the nodes that share jobs to one version."})
	}
	return found
}

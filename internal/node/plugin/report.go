package plugin

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// report returns the GPUTopology as it should be, on top of the one last seen. The Node must be known.
func (p *Plugin) report() *v1alpha1.GPUTopology {
	report := &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: p.node.Name}}
	if p.published != nil {
		p.published.ObjectMeta.DeepCopyInto(&report.ObjectMeta)
	}
	report.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}}

	t, whole, status := p.topology(), p.whole(), &report.Status
	report.Spec = v1alpha1.SpecOf(t)
	status.Phase, status.PhaseSince = p.phase(), metav1.NewTime(p.phaseSince).Rfc3339Copy()
	status.PluginPod, status.Warnings, status.Shared = p.config.PodUID, p.inventory.Warnings, p.sharedGPUs(whole)
	if p.config.aligned() {
		status.TopologyManager = &v1alpha1.TopologyManager{Policy: string(p.config.NUMAPolicy), Scope: string(p.config.NUMAScope)}
	}
	status.DriverVersion, status.NVLinkDomain = p.inventory.DriverVersion, p.inventory.NVLinkDomain
	status.Unregistered = append(status.Unregistered, t.UUIDs(p.inventory.Unregistered)...)
	for _, link := range p.inventory.NarrowPCIe {
		status.NarrowPCIe = append(status.NarrowPCIe,
			v1alpha1.NarrowLink{Device: link.Device, Width: int32(link.Width), MaxWidth: int32(link.MaxWidth), SlotWidth: int32(link.SlotWidth)})
	}
	var unhealthy topology.Set
	status.Unhealthy, unhealthy = p.unhealthyGPUs()
	for _, link := range p.degraded {
		ends := link.GPUs.Indexes()
		status.DegradedLinks = append(status.DegradedLinks,
			v1alpha1.DegradedLink{GPUs: []int32{int32(ends[0]), int32(ends[1])}, Was: v1alpha1.Link(link.Was.String()), Now: v1alpha1.Link(link.Now.String())})
	}
	free := whole &^ unhealthy
	for _, h := range p.ledger.sorted() {
		if held := p.gpus(h.GPUs); held != 0 {
			free &^= held
			status.Holders = append(status.Holders, v1alpha1.Holder{Namespace: h.Namespace, Name: h.Name, UID: h.UID, GPUs: t.UUIDs(held)})
		}
	}
	status.Summary = v1alpha1.Summary{
		Model:             describe.Models(t),
		Islands:           describe.Islands(describe.Among(t, whole)),
		GPUs:              v1alpha1.Count(t.Len()),
		Free:              v1alpha1.Count(free.Len()),
		LargestLinkedFree: v1alpha1.Count(t.LargestLinked(free)),
		Unhealthy:         v1alpha1.Count(unhealthy.Len()),
	}
	return report
}

// whole returns the GPUs that are served as they are. What another plugin's pods hold shows when its settings differ from ours.
func (p *Plugin) whole() topology.Set {
	whole := p.offer.Whole
	if !p.observing {
		return whole
	}
	for _, grant := range p.allGrants() {
		if uuid, replica := offer.Split(grant.ID); replica {
			whole &^= p.gpus([]string{uuid})
		}
	}
	for i, device := range p.inventory.Devices {
		if len(device.Slices) > 0 {
			whole = whole.Without(i)
		}
	}
	return whole
}

func (p *Plugin) sharedGPUs(whole topology.Set) (shared []v1alpha1.SharedGPU) {
	counts := map[int]map[string]int32{}
	for name, devices := range p.offer.Resources {
		for _, device := range devices {
			if counts[device.GPU] == nil {
				counts[device.GPU] = map[string]int32{}
			}
			counts[device.GPU][name]++
		}
	}
	for i := range (p.topology().All() &^ whole).All() {
		if p.offer.Whole.Has(i) {
			delete(counts[i], names.GPUResource) // the other plugin's count is not known
		}
		shared = append(shared, v1alpha1.SharedGPU{UUID: p.topology().GPU(i).UUID, Devices: counts[i]})
	}
	return shared
}

func (p *Plugin) unhealthyGPUs() (entries []v1alpha1.UnhealthyGPU, gpus topology.Set) {
	for _, part := range p.inventory.Parts() {
		outage, out := p.outages[part.UUID]
		if !out {
			continue
		}
		entry := v1alpha1.UnhealthyGPU{UUID: part.UUID, Reason: outage.Reason, Cause: string(outage.Cause), Since: metav1.NewTime(outage.Since).Rfc3339Copy()}
		if part.Slice != nil {
			entry.SliceOf = p.topology().GPU(part.GPU).UUID
		}
		entries, gpus = append(entries, entry), gpus.With(part.GPU)
	}
	return entries, gpus
}

func (p *Plugin) phase() v1alpha1.Phase {
	switch {
	case p.observing:
		return v1alpha1.PhaseObserving
	case p.closures > 0:
		return v1alpha1.PhaseStopping
	case !p.watched(), time.Now().Before(p.settledAt):
		return v1alpha1.PhaseRegistering
	}
	return v1alpha1.PhaseServing
}

package plugin

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/health"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// heldOtherwise is the cause for a device that a pod got in another form, before the settings or the plugin changed.
	heldOtherwise inventory.Cause = "Held"
	// undescribed is the cause for one on which no container could start, because CDI does not know it.
	undescribed inventory.Cause = "NoCDISpec"
)

// allGrants yields every device that the kubelet's listing or the ledger shows for a pod.
func (p *Plugin) allGrants() iter.Seq2[types.NamespacedName, kubelet.Grant] {
	return func(yield func(types.NamespacedName, kubelet.Grant) bool) {
		all := maps.Clone(p.grants)
		for _, h := range p.ledger {
			for _, id := range h.GPUs {
				all[h.name()] = append(slices.Clip(all[h.name()]), kubelet.Grant{Resource: names.GPUResource, ID: id})
			}
		}
		for name, grants := range all {
			for _, grant := range grants {
				if names.IsDeviceResource(grant.Resource) && !yield(name, grant) {
					return
				}
			}
		}
	}
}

// inService reports whether neither a part nor its GPU is out of service.
func (p *Plugin) inService(part inventory.Part) bool {
	_, out := p.outages[part.UUID]
	_, gpuOut := p.outages[p.topology().GPU(part.GPU).UUID]
	return !out && !gpuOut
}

// usable returns the whole GPUs that pods may get.
func (p *Plugin) usable() topology.Set {
	return p.offer.Whole &^ p.gpus(slices.Collect(maps.Keys(p.outages)))
}

// reviewOutages works out what is out of service, and tells of each change.
func (p *Plugin) reviewOutages() {
	if p.inventory == nil {
		return
	}
	now, cordon := time.Now(), p.tracker.LastCordon()
	if p.node != nil {
		cordon = p.node.Annotations[names.CordonAnnotation]
	}
	if err := p.tracker.Cordon(now, *p.inventory, cordon); p.badCordon.isNew(err) {
		p.tell(corev1.EventTypeWarning, names.ReasonConfigInvalid, err.Error())
	}
	last, next := p.outages, p.tracker.Outages(*p.inventory)
	add := func(uuid string, cause inventory.Cause, reason string) {
		if _, out := next[uuid]; !out && !p.observing {
			if next[uuid] = last[uuid]; next[uuid].Cause != cause {
				next[uuid] = health.Outage{Cause: cause, Reason: reason, Since: now}
			}
		}
	}
	for _, grant := range p.allGrants() {
		if uuid, clashes := p.offer.Clash(grant.Resource, grant.ID); clashes {
			add(uuid, heldOtherwise, "a pod that got it under other settings still runs on it")
		}
	}
	for uuid, why := range p.offer.CDI.Missing {
		add(uuid, undescribed, "it has no CDI spec: "+why)
	}
	if p.outages = next; maps.Equal(last, next) {
		return
	}
	p.devicesVersion++
	for _, part := range p.inventory.Parts() {
		if last[part.UUID].Reason != next[part.UUID].Reason {
			p.tellOutage(part, next[part.UUID])
		}
	}
}

func (p *Plugin) tellOutage(part inventory.Part, outage health.Outage) {
	name := fmt.Sprintf("GPU %s (%s)", part.Index, part.UUID)
	message := fmt.Sprintf("%s is out of service since %s: %s", name, outage.Since.UTC().Format(time.RFC3339), outage.Reason)
	switch outage.Cause {
	case "":
		p.tell(corev1.EventTypeNormal, names.ReasonRecovered, name+" is back in service")
	case health.Cordoned, heldOtherwise:
		p.tell(corev1.EventTypeNormal, names.ReasonCordoned, message)
	default:
		p.tell(corev1.EventTypeWarning, names.ReasonUnhealthy, message)
		struck := []string{part.UUID}
		for _, slice := range p.inventory.Devices[part.GPU].Slices {
			if part.Slice == nil {
				struck = append(struck, slice.UUID)
			}
		}
		told := map[types.NamespacedName]bool{}
		for holder, grant := range p.allGrants() {
			if uuid, _ := offer.Split(grant.ID); slices.Contains(struck, uuid) && p.pods[holder] != nil && !told[holder] {
				told[holder] = true
				p.events.Event(p.pods[holder], corev1.EventTypeWarning, names.ReasonUnhealthy, "The pod's "+message+". It is left running; create it again to get other GPUs")
			}
		}
	}
}

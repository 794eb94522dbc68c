package plugin

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
)

// writtenSpecs is what the CDI specs on disk describe.
type writtenSpecs struct {
	offer *offer.Offer
	parts []inventory.Part
}

// begin takes up the first settings and discovery.
func (p *Plugin) begin(config settings.Config, s settings.Settings, warnings []string, found inventory.Inventory) error {
	first, err := offer.New(s, found, offer.OnHost(s))
	if err != nil {
		return err
	}
	if _, ok := p.source.(SpecWriter); !ok && s.AnyCDI() {
		warnings = append(warnings, "a topology file has no driver to describe, so replies name CDI devices that the plugin does not define")
	}
	slog.Info("settings", "config", config.Path, "migStrategy", s.MIG, "deviceListStrategy", s.Lists, "deviceIDStrategy", s.IDs)
	p.update(func() {
		p.idle = false
		p.warnOfSettings(warnings)
		p.setInventory(found, first)
	})
	return nil
}

func (p *Plugin) warnOfSettings(warnings []string) {
	for _, warning := range warnings {
		p.tell(corev1.EventTypeWarning, names.ReasonConfigIgnored, warning)
	}
}

// rediscover follows changes to the hardware or the file. After a failure the last good result stays in use.
func (p *Plugin) rediscover(ctx context.Context) {
	var failure problem
	for p.source.Wait(ctx); ctx.Err() == nil; p.source.Wait(ctx) {
		found, err := p.source.Discover()
		if err != nil {
			err = fmt.Errorf("keeping the last topology: %w", err)
		} else {
			err = p.rearrange(found)
		}
		if failure.isNew(err) {
			p.observe(func() { p.tell(corev1.EventTypeWarning, names.ReasonDiscoveryFailed, err.Error()) })
		}
	}
}

// rearrange takes up a discovery whatever the error, since the hardware is as it is.
func (p *Plugin) rearrange(found inventory.Inventory) error {
	p.arranging.Lock()
	defer p.arranging.Unlock()
	s := p.offer.Settings
	next, err := offer.New(s, found, offer.OnHost(s))
	if err != nil {
		err = fmt.Errorf("serving no devices: %w", err)
	} else {
		err = p.writeSpecs(next, found)
	}
	p.update(func() { p.setInventory(found, next) })
	return err
}

// writeSpecs brings the CDI specs up to date for an offer that is not in use yet, and notes there what they lack. The caller holds p.arranging.
func (p *Plugin) writeSpecs(next *offer.Offer, found inventory.Inventory) error {
	writer, ok := p.source.(SpecWriter)
	if !ok || p.specs == nil || !next.Settings.AnyCDI() {
		return nil
	}
	parts := slices.DeleteFunc(found.Parts(), func(part inventory.Part) bool {
		return !next.Serves(part.UUID) || found.Devices[part.GPU].Unreachable
	})
	added := slices.DeleteFunc(slices.Clone(parts), func(part inventory.Part) bool {
		return slices.ContainsFunc(p.specs.parts, func(old inventory.Part) bool { return reflect.DeepEqual(old, part) })
	})
	if last := p.specs.offer; last != nil {
		next.CDI.Features = last.CDI.Features
		if reflect.DeepEqual(last.Settings, next.Settings) && last.SameHostNodes(next) && len(added) == 0 {
			return nil
		}
	}
	written, err := writer.WriteSpecs(next, parts)
	if err != nil {
		next.CDI.Missing = map[string]string{}
		for _, part := range added {
			next.CDI.Missing[part.UUID] = err.Error()
		}
		return err
	}
	next.CDI = written
	p.specs = &writtenSpecs{next, slices.DeleteFunc(parts, func(part inventory.Part) bool { return written.Missing[part.UUID] != "" })}
	return nil
}

// setInventory puts a discovery and its offer to use. The caller holds the lock and, once the plugin runs, p.arranging.
func (p *Plugin) setInventory(next inventory.Inventory, nextOffer *offer.Offer) {
	last, lastOffer := p.inventory, p.offer
	if last == nil {
		last, lastOffer = &inventory.Inventory{}, &offer.Offer{}
	}
	if t := next.Topology; last.Topology != nil && reflect.DeepEqual(last.Topology.Spec(), t.Spec()) {
		next.Topology = last.Topology
	} else {
		p.allocator = allocator.New(t)
		slog.Info("discovered GPUs", "count", t.Len(), "model", describe.Models(t), "islands", describe.Islands(t))
	}
	for _, warning := range without(next.Warnings, last.Warnings) {
		slog.Warn(warning)
	}
	p.warnOfSettings(without(nextOffer.Warnings, lastOffer.Warnings))
	if next.Topology != last.Topology || !nextOffer.SameDevices(lastOffer) {
		p.devicesVersion++
	}
	p.inventory, p.offer = &next, nextOffer
	p.tracker.Observe(time.Now(), next, nextOffer.Settings)
	p.reviewOutages()
	p.reviewLinks()
}

package plugin

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
)

const (
	configInterval = 500 * time.Millisecond
	// configRetry is for a config that the hardware does not fit yet, as while its MIG layout is being changed.
	configRetry = 10 * time.Second
)

// configLabel keeps its last value while the Node is gone.
func (p *Plugin) configLabel() (label string) {
	p.observe(func() {
		if p.node != nil {
			p.lastLabel = p.node.Labels[names.ConfigLabel]
		}
		label = p.lastLabel
	})
	return label
}

// followConfig applies each change of the config file, or of the label that chooses it. A bad config leaves the old one in use.
func (p *Plugin) followConfig(ctx context.Context, applied settings.Config) {
	var failure problem
	var retryAt time.Time
	lastRead := applied
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-p.config.Reload:
			forced = true
		case <-time.After(configInterval):
		}
		config, err := p.config.Settings.ReadConfig(p.configLabel())
		settled := config == lastRead
		lastRead = config
		switch {
		case forced:
		case !settled:
			retryAt = time.Time{}
			continue // a file that is being written in place is empty for a moment, and an empty config is a valid one
		case err == nil && config == applied:
			failure.isNew(nil)
			continue
		case err == nil && time.Now().Before(retryAt):
			continue
		}
		if err == nil {
			if err = p.reconfigure(ctx, config); err == nil {
				applied = config
			}
			retryAt = time.Now().Add(configRetry)
		}
		if failure.isNew(err) {
			p.observe(func() {
				p.tell(corev1.EventTypeWarning, names.ReasonConfigInvalid, "Keeping the last settings: "+err.Error())
			})
		}
	}
}

func (p *Plugin) reconfigure(ctx context.Context, config settings.Config) error {
	s, warnings, err := p.config.Settings.Resolve(config)
	if err != nil {
		return err
	}
	p.arranging.Lock()
	defer p.arranging.Unlock()
	next, err := offer.New(s, *p.inventory, offer.OnHost(s))
	if err != nil {
		return err
	}
	if p.specs != nil {
		p.specs = &writtenSpecs{parts: p.specs.parts} // a reload writes them anew
	}
	if err := p.writeSpecs(next, *p.inventory); err != nil {
		return err
	}
	if p.specs != nil && !next.SameDevices(p.offer) {
		// Pods that are on their way were counted against the old devices, and those that hold any must be known.
		defer p.drain(ctx)()
		p.listNow(ctx)
	}
	p.update(func() {
		p.setInventory(*p.inventory, next)
		p.warnOfSettings(warnings)
		p.tell(corev1.EventTypeNormal, names.ReasonConfigApplied, "Applied "+cmp.Or(config.Path, "the settings without a config file"))
	})
	return nil
}

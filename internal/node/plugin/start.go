package plugin

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

const driverRetry = time.Second

// start reads the settings and finds the GPUs. It returns the config file that it has used.
func (p *Plugin) start(ctx context.Context) (settings.Config, error) {
	var waiting problem
	for p.config.OperatorDir != "" {
		err := p.config.Settings.TakeOperatorRoots(p.config.OperatorDir)
		if err == nil {
			break
		}
		if waiting.isNew(err) {
			slog.Info("waiting for the GPU Operator", "error", err)
		}
		if !sleep(ctx, driverRetry) {
			return settings.Config{}, ctx.Err()
		}
	}
	if p.config.Settings.Dir != "" {
		slog.Info("reading the node's label to choose a config", "label", names.ConfigLabel)
		if !p.await(ctx, func() bool { return p.node != nil }) {
			return settings.Config{}, ctx.Err()
		}
	}

	for {
		config, err := p.config.Settings.ReadConfig(p.configLabel())
		if err != nil {
			return config, err
		}
		s, warnings, err := p.config.Settings.Resolve(config)
		if err != nil {
			return config, err
		}
		inventory, err := p.openSource(s)
		switch {
		case err == nil:
			return config, p.begin(config, s, warnings, inventory)
		case s.FailOnInitError, errors.Is(err, settings.ErrTegra):
			return config, err
		case waiting.isNew(err):
			slog.Warn("idling until there are GPUs, since fail-on-init-error is false", "error", err)
			p.update(func() { p.idle = true })
		}
		if !sleep(ctx, driverRetry) {
			return config, ctx.Err()
		}
	}
}

func (p *Plugin) openSource(s settings.Settings) (inventory.Inventory, error) {
	if p.source == nil {
		source, err := p.config.Open(s)
		if err != nil {
			return inventory.Inventory{}, err
		}
		p.source = source
	}
	return p.source.Discover()
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

package plugin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
)

// rivalInterval is how often the plugin looks for another's sockets.
const rivalInterval = time.Second

func (p *Plugin) wantsToServe() bool {
	// A Node that is deleted for a moment says nothing new.
	return p.config.PublishOnly == PublishAndServe || p.config.PublishOnly == PublishUntilEnabled && (enabled(p.node) || p.node == nil && !p.observing)
}

// serve offers the devices whenever that is wanted and no other plugin does, until ctx ends.
func (p *Plugin) serve(ctx context.Context) error {
	for ctx.Err() == nil && p.await(ctx, p.wantsToServe) {
		if !p.awaitTurn(ctx) {
			continue
		}
		err := p.takeOver(ctx)
		if err == nil {
			err = p.serveResources(ctx)
		}
		taken, displaced := errors.AsType[*kubelet.TakenError](err)
		if err != nil && !displaced {
			return err
		}
		if ctx.Err() == nil {
			p.arranging.Lock()
			p.specs = nil
			p.arranging.Unlock()
			p.standBy(taken, "This plugin has been displaced")
		}
		p.handOver(context.WithoutCancel(ctx))
	}
	return nil
}

// awaitTurn returns true once no other plugin has a socket. One that had gets a moment to come back, in case it only restarts.
func (p *Plugin) awaitTurn(ctx context.Context) bool {
	for wanted, hadRival := true, false; wanted; {
		taken := p.config.Dir.Taken(ctx, offer.IsSocket)
		if taken == nil && !hadRival {
			return true
		}
		if hadRival = taken != nil; hadRival {
			p.standBy(taken, "This plugin does not serve")
		}
		if !sleep(ctx, rivalInterval) {
			return false
		}
		p.observe(func() { wanted = p.wantsToServe() })
	}
	p.standBy(nil, "")
	return false
}

// standBy leaves the GPUs to another plugin. rival is nil if that is what the admin wants.
func (p *Plugin) standBy(rival *kubelet.TakenError, what string) {
	p.update(func() {
		if rival != nil && p.rival == nil {
			p.tell(corev1.EventTypeWarning, names.ReasonDisplaced, what+": "+rival.Error()+". It only publishes, and serves once that plugin has stopped")
		}
		if !p.observing {
			p.observing, p.phaseSince = true, time.Now()
			p.reviewOutages()
		}
		p.rival = rival
	})
}

// takeOver does what has to come before the kubelet sees the devices: it learns which are held, and writes the CDI specs.
func (p *Plugin) takeOver(ctx context.Context) error {
	p.update(func() { p.observing, p.rival, p.phaseSince = false, nil, time.Now() })
	p.listNow(ctx)
	p.arranging.Lock()
	defer p.arranging.Unlock()
	p.specs = &writtenSpecs{}
	next := *p.offer
	err := p.writeSpecs(&next, *p.inventory)
	p.update(func() { p.offer = &next })
	return err
}

// serveResources keeps an endpoint for each resource of the offer, until serving is no longer wanted.
func (p *Plugin) serveResources(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	group, serving := errgroup.WithContext(serving)
	endpoints := map[string]func(){}
	probe := time.NewTicker(rivalInterval)
	defer probe.Stop()
	for {
		var wanted bool
		var resources []string
		changed := p.observe(func() { wanted, resources = p.wantsToServe(), p.offer.Names() })
		if !wanted {
			defer p.drain(ctx)()
			stop()
			err := group.Wait()
			if err == nil {
				p.awaitGPUsGone(ctx)
			}
			return err
		}
		for name, stopEndpoint := range endpoints {
			if !slices.Contains(resources, name) {
				stopEndpoint()
				delete(endpoints, name)
			}
		}
		for _, name := range resources {
			if endpoints[name] == nil {
				endpoints[name] = p.startEndpoint(serving, group, name)
			}
		}
		select {
		case <-changed:
		case <-serving.Done():
			return group.Wait()
		case <-probe.C:
			// A plugin with other settings serves the same GPUs under another name.
			if taken := p.config.Dir.Taken(ctx, func(socket string) bool {
				return offer.IsSocket(socket) && !slices.ContainsFunc(resources, func(name string) bool { return offer.Socket(name) == socket })
			}); taken != nil {
				stop()
				return errors.Join(taken, group.Wait())
			}
		}
	}
}

// startEndpoint returns a function that stops the endpoint, and returns when its socket is gone.
func (p *Plugin) startEndpoint(ctx context.Context, group *errgroup.Group, name string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		return kubelet.Endpoint{Dir: p.config.Dir, Socket: offer.Socket(name), Resource: name, Plugin: resource{p: p, name: name}}.Run(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}

// handOver makes sure that the kubelet is connected to any plugin that has come while this one served.
func (p *Plugin) handOver(ctx context.Context) {
	var resources []string
	p.observe(func() { resources = p.offer.Names() })
	if p.config.Dir.Taken(ctx, offer.IsSocket) == nil {
		return
	}
	time.Sleep(rivalInterval) // the kubelet first has to notice that we are gone
	for _, name := range resources {
		if taken := p.config.Dir.Taken(ctx, func(socket string) bool { return socket == offer.Socket(name) }); taken != nil {
			// A kubelet that still has the other plugin may refuse it a second time.
			slog.Info("handed over to the other plugin", "resource", name, "refusal", p.config.Dir.HandOver(ctx, taken.Socket, name))
		}
	}
}

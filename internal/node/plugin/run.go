package plugin

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

const (
	// bindGrace is time for binds that began before the extender saw the plugin stop.
	bindGrace = 500 * time.Millisecond
	// replyGrace is time for the last reply to reach the kubelet. Its pod is in the ledger before the reply is sent.
	replyGrace = 500 * time.Millisecond
	drainTime  = 5 * time.Second
	// nodeStatusTime is a little more than the 10 s between a kubelet's reports.
	nodeStatusTime = 12 * time.Second
)

// Run serves the kubelet until ctx ends, and then for as long as pods are on their way to the node.
// Serving waits for the API server only if a label of the Node decides what to serve.
func (p *Plugin) Run(ctx context.Context, api daemon.API) error {
	if err := p.config.Dir.Check(); err != nil {
		return err
	}
	nodes, nodesErr := daemon.Watch(ctx, api.Cache, &corev1.Node{}, p.setNode, p.removeNode)
	reports, reportsErr := daemon.Watch(ctx, api.Cache, &v1alpha1.GPUTopology{}, p.setPublished, p.removePublished)
	pods, podsErr := daemon.Watch(ctx, api.Cache, &corev1.Pod{}, p.setPod, p.removePod)
	if err := errors.Join(nodesErr, reportsErr, podsErr); err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	vital, failed := errgroup.WithContext(ctx)
	vital.Go(func() error { return api.Cache.Start(watching) })

	config, err := p.start(failed)
	if err != nil {
		if stopWatching(); failed.Err() != nil {
			return vital.Wait()
		}
		return errors.Join(err, vital.Wait())
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	// These are not waited for: a call into the driver may take long.
	go p.rediscover(running)
	go p.followConfig(failed, config)
	var background sync.WaitGroup
	background.Go(func() { p.saveLedger(running) })
	background.Go(func() { p.saveHealth(running) })
	background.Go(func() { p.audit(running) })
	background.Go(func() {
		if toolscache.WaitForCacheSync(running.Done(), pods) {
			p.catchUp()
		}
		if toolscache.WaitForCacheSync(running.Done(), nodes, reports) {
			p.publish(running, api.Client)
		}
	})
	vital.Go(func() error { return p.serve(running) })

	<-failed.Done()
	p.drain(running)
	stop()
	background.Wait()
	err = p.withdrawIfUnwanted(watching, api.Client)
	stopWatching()
	return errors.Join(vital.Wait(), err)
}

// drain closes the node to new pods, and waits for those that are bound already: without their devices they fail for good.
func (p *Plugin) drain(ctx context.Context) (reopen func()) {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	var serving bool
	p.update(func() {
		p.closures++
		if serving = !p.observing && p.watched(); !p.observing {
			p.phaseSince = time.Now()
		}
	})
	closed := p.await(ctx, func() bool {
		return p.observing || p.published == nil || p.published.Status.Phase == v1alpha1.PhaseStopping
	})
	if closed && serving {
		time.Sleep(bindGrace)
		p.await(ctx, func() bool { return !p.anyPod(p.arriving) })
		time.Sleep(replyGrace)
	}
	return func() { p.update(func() { p.closures, p.phaseSince = p.closures-1, time.Now() }) }
}

// awaitGPUsGone waits for the kubelet to report that the GPUs are gone. Until then, only the GPUTopology keeps pods away from a node without a plugin.
func (p *Plugin) awaitGPUsGone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, nodeStatusTime)
	defer cancel()
	p.await(ctx, func() bool {
		if p.node == nil || p.observing {
			return true
		}
		gpus := p.node.Status.Allocatable[names.GPUResource]
		return gpus.IsZero()
	})
}

// withdrawIfUnwanted leaves no trace on a node that the plugin only observed, or whose label an admin has taken off.
// After a restart or an upgrade, the GPUTopology stays and keeps the node closed.
func (p *Plugin) withdrawIfUnwanted(ctx context.Context, api client.Client) error {
	var node *corev1.Node
	p.observe(func() {
		if !p.wantsToServe() || p.wasEnabled && !enabled(p.node) {
			node = p.node
		}
	})
	if node == nil {
		return nil
	}
	p.awaitGPUsGone(ctx)
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return withdraw(ctx, api, node)
}

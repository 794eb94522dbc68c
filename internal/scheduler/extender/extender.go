// Package extender answers kube-scheduler's calls.
package extender

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Config is what an extender is told.
type Config struct {
	cluster.Defaults
	// Namespace, if set, has the ConfigMap with the pass-through switch.
	Namespace string
	// Leader, if set, returns the host whose kube-scheduler leads. The extender binds only if that is Host.
	Leader func() string
	Host   string
}

// Extender places GPU pods for one kube-scheduler.
type Extender struct {
	config   Config
	api      daemon.API
	state    *cluster.State
	attempts attempts
	// deciding makes preempt and the evictor take their last look at each other in turn, so that only one has victims for a pod.
	deciding            sync.Mutex
	synced, passThrough atomic.Bool
	metrics             metrics
}

// Watched returns the cache settings that an extender's API connection needs.
func (c Config) Watched() map[client.Object]cache.ByObject {
	watched := map[client.Object]cache.ByObject{
		&corev1.Node{}:          {Transform: daemon.Trim(cluster.TrimNode)},
		&v1alpha1.GPUTopology{}: {Transform: daemon.Trim(cluster.TopologyTrimmer())},
		&corev1.Pod{}:           {Transform: daemon.Trim(cluster.TrimPod), Field: gpupod.NotEnded},
	}
	if c.Namespace != "" {
		watched[&corev1.ConfigMap{}] = daemon.Only(client.ObjectKey{Namespace: c.Namespace, Name: names.DefaultsConfigMap})
	}
	return watched
}

// New returns an extender that is not ready until [Extender.Run] has filled its caches.
func New(config Config, api daemon.API, registry prometheus.Registerer) *Extender {
	e := &Extender{config: config, api: api, state: cluster.NewState()}
	e.state.SetLevels(config.FabricLevels)
	e.metrics = newMetrics(e, registry)
	return e
}

// PassThrough reports whether an admin has switched placement off. The extender then treats every pod as one without GPUs.
func (e *Extender) PassThrough() bool { return e.passThrough.Load() }

func (e *Extender) places(pod *corev1.Pod) bool { return !e.PassThrough() && gpupod.GPUs(pod) > 0 }

func (e *Extender) setSwitch(defaults *corev1.ConfigMap) {
	if on := cluster.PassesThrough(defaults); e.passThrough.Swap(on) != on {
		slog.Warn("the pass-through switch has changed", "on", on)
	}
}

// Ready returns an error until the caches are filled.
func (e *Extender) Ready() error {
	if !e.synced.Load() {
		return errors.New("the extender is still reading the cluster; if that lasts, see its log")
	}
	return nil
}

// Run keeps the extender's view current, wakes waiting pods and evicts for them, until ctx ends.
func (e *Extender) Run(ctx context.Context) error {
	caches, s := e.api.Cache, e.state
	nodes, nodesErr := daemon.Watch(ctx, caches, &corev1.Node{}, s.SetNode, s.RemoveNode)
	topologies, topologiesErr := daemon.Watch(ctx, caches, &v1alpha1.GPUTopology{}, s.SetTopology, s.RemoveTopology)
	pods, podsErr := daemon.Watch(ctx, caches, &corev1.Pod{}, s.SetPod, s.RemovePod)
	claims, claimsErr := daemon.Watch(ctx, caches, &corev1.PersistentVolumeClaim{}, s.SetClaim, s.RemoveClaim)
	volumes, volumesErr := daemon.Watch(ctx, caches, &corev1.PersistentVolume{}, s.SetVolume, s.RemoveVolume)
	if err := errors.Join(nodesErr, topologiesErr, podsErr, claimsErr, volumesErr); err != nil {
		return err
	}

	// Nothing waits for the switch, which in turn works while the other caches are empty.
	if e.config.Namespace != "" {
		if _, err := daemon.Watch(ctx, caches, &corev1.ConfigMap{}, e.setSwitch, func(*corev1.ConfigMap) {}); err != nil {
			return err
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return caches.Start(ctx) })
	if toolscache.WaitForCacheSync(ctx.Done(), nodes, topologies, pods, claims, volumes) {
		e.synced.Store(true)
		slog.Info("ready")
		group.Go(func() error {
			wait.UntilWithContext(ctx, e.expireReservations, reservationCheckInterval)
			return nil
		})
		group.Go(func() error {
			wait.UntilWithContext(ctx, e.evictForWaitingPods, wakeInterval)
			return nil
		})
		e.adoptWaitingPods(ctx)
		wait.UntilWithContext(ctx, e.wakePods, wakeInterval)
	}
	return group.Wait()
}

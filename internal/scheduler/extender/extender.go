// Package extender answers kube-scheduler's four calls. Each decodes, asks placement or plan, and encodes.
package extender

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
)

// Extender places GPU pods for one kube-scheduler.
type Extender struct {
	// MayBind says why this extender must not bind now. Binds in flight are in the memory of only one.
	MayBind func() error
	// ReadSize, if set, brings a gang's size up to date in the cache.
	ReadSize func(context.Context, placement.Membership)

	cache *cache.Cache
	// replan makes a plan at once, for a call that cannot wait for the next.
	replan  func()
	api     daemon.API
	metrics metrics
}

// New returns an extender that places no pod until the cache is ready.
func New(cluster *cache.Cache, replan func(), api daemon.API, registry prometheus.Registerer) *Extender {
	always := func() error { return nil }
	return &Extender{MayBind: always, cache: cluster, replan: replan, api: api, metrics: newMetrics(cluster, registry)}
}

// places is false for a pod that goes wherever kube-scheduler likes.
func (e *Extender) places(pod *corev1.Pod) bool {
	return !e.cache.PassThrough() && gpupod.GPUs(pod) > 0
}

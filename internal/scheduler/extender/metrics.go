package extender

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

type metrics struct {
	placements *prometheus.CounterVec
	waits      prometheus.Histogram
	verbTimes  *prometheus.HistogramVec
}

func newMetrics(e *Extender, registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	gauge("gpu_islands_reservations", "Pods with GPUs reserved for a bind, or held for them while others are evicted.", nil, e.state.Outstanding)
	gauge("gpu_islands_pending_pods", "GPU pods that kube-scheduler has asked about and that are not bound yet.", nil, func() int { return len(e.attempts.all()) })
	gauge("gpu_islands_bypassed_pods", "Pods on nodes that gpu-islands serves whose GPUs the extender did not choose.", nil, e.state.Bypassed)
	gauge("gpu_islands_waiting_pods", "Pods that would fit, and wait for NVLinked GPUs.", nil, func() int {
		pods, _ := e.waiting()
		return pods
	})
	gauge("gpu_islands_longest_wait_seconds", "How long the oldest of the pods that wait for NVLinked GPUs has found no node.", nil, func() int {
		_, longest := e.waiting()
		return int(longest.Seconds())
	})
	gauge("gpu_islands_pass_through", "1 while the extender is switched to pass every pod through.", nil, func() int {
		if e.PassThrough() {
			return 1
		}
		return 0
	})
	for _, size := range cluster.PodSizes {
		gauge("gpu_islands_free_linked_sets", "Pods of this size that could get NVLinked GPUs now, if no others came.",
			prometheus.Labels{"size": strconv.Itoa(size)}, func() int { return e.state.FreeLinkedSets(size) })
	}
	m := metrics{
		placements: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gpu_islands_placements_total",
			Help: "GPU pods bound, by the quality of their GPUs and the policy that applied.",
		}, []string{"quality", "policy"}),
		waits: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "gpu_islands_wait_seconds",
			Help:    "Time from first finding no node to being bound, of pods that waited for NVLinked GPUs.",
			Buckets: []float64{10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600},
		}),
		verbTimes: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "gpu_islands_verb_seconds",
			Help:    "Time taken to answer kube-scheduler's calls.",
			Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10},
		}, []string{"verb"}),
	}
	// A counter that starts with its first event would hide that one from rate.
	for tier := placement.Split; tier <= placement.Linked; tier++ {
		for _, policy := range []names.Policy{names.Auto, names.Require, names.Prefer} {
			m.placements.WithLabelValues(tier.String(), string(policy))
		}
	}
	return m
}

func (e *Extender) waiting() (pods int, longest time.Duration) {
	for _, a := range e.attempts.all() {
		if a.wantsLinks {
			pods, longest = pods+1, max(longest, time.Since(a.turnedAway))
		}
	}
	return pods, longest
}

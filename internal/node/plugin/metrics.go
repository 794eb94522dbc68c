package plugin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

type metrics struct {
	mismatches prometheus.Counter
	callTimes  prometheus.Histogram
}

func newMetrics(p *Plugin, registry prometheus.Registerer) metrics {
	registry.MustRegister(healthCollector{p})
	return metrics{
		mismatches: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "gpu_islands_promise_mismatches_total",
			Help: "Pods to which the kubelet gave other GPUs than the extender had promised.",
		}),
		callTimes: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name:    "gpu_islands_allocation_call_seconds",
			Help:    "Time taken to answer the kubelet's GetPreferredAllocation and Allocate.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.5, 1, 2},
		}),
	}
}

var (
	unhealthyCount = prometheus.NewDesc("gpu_islands_unhealthy_gpus", "GPUs that are out of service, or have a slice that is.", nil, nil)
	unhealthySince = prometheus.NewDesc("gpu_islands_unhealthy_since_timestamp_seconds", "When a GPU or slice went out of service, and why.",
		[]string{"gpu", "uuid", "cause", "xid"}, nil)
	degradedCount = prometheus.NewDesc("gpu_islands_degraded_links", "Pairs of GPUs with fewer NVLinks than they have had since the machine started.", nil, nil)
)

// healthCollector reads the plugin's state at each scrape.
type healthCollector struct{ p *Plugin }

func (healthCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{unhealthyCount, unhealthySince, degradedCount} {
		descriptions <- description
	}
}

func (c healthCollector) Collect(samples chan<- prometheus.Metric) {
	var found []prometheus.Metric
	gauge := func(description *prometheus.Desc, value int64, labels ...string) {
		found = append(found, prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...))
	}
	p := c.p
	p.observe(func() {
		if p.inventory == nil {
			return
		}
		_, gpus := p.unhealthyGPUs()
		gauge(unhealthyCount, int64(gpus.Len()))
		gauge(degradedCount, int64(len(p.degraded)))
		for _, part := range p.inventory.Parts() {
			if outage, out := p.outages[part.UUID]; out {
				xid := ""
				if outage.Cause == inventory.XID {
					xid = strconv.FormatUint(outage.XID, 10)
				}
				gauge(unhealthySince, outage.Since.Unix(), part.Index, part.UUID, string(outage.Cause), xid)
			}
		}
	})
	for _, sample := range found {
		samples <- sample
	}
}

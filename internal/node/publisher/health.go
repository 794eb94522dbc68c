package publisher

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/deviceplugin"
	"github.com/gpu-islands/gpu-islands/internal/node/health"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/notify"
)

// HealthReporter tells of outages and degraded links, in Events and as a Prometheus collector.
type HealthReporter struct {
	State  func() deviceplugin.State
	Events *notify.Events

	mu                  sync.Mutex
	last                health.Report
	badCordon, badCount notify.Problem
	lastExpected        int
	toldOfReplicas      map[types.UID]bool
}

// Run calls Update at each change, also while the API server is down.
func (r *HealthReporter) Run(ctx context.Context, changes *notify.Signal) {
	changes.Await(ctx, func() bool {
		r.Update()
		return false
	})
}

// Update tells of each change since the last call. It returns the state, in which every outage then has its Since.
func (r *HealthReporter) Update() deviceplugin.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.State()
	if r.badCordon.IsNew(s.BadCordon) {
		r.Events.Warn(names.ReasonConfigInvalid, s.BadCordon.Error())
	}
	for _, part := range s.Parts() {
		last, outage := r.last.Outages[part.UUID], s.Outages[part.UUID]
		if outage.Cause != "" && outage.Since.IsZero() {
			if outage.Since = time.Now(); outage.Cause == last.Cause {
				outage = last
			}
			s.Outages[part.UUID] = outage
		}
		if outage.Reason != last.Reason {
			r.tellOutage(s, part, outage)
		}
	}
	r.tellLinks(s)
	r.tellMissing(s)
	r.tellReplicas(s)
	r.last = s.Report
	return s
}

func (r *HealthReporter) tellOutage(s deviceplugin.State, part inventory.Part, outage health.Outage) {
	name, since := fmt.Sprintf("GPU %s (%s)", part.Index, part.UUID), outage.Since.UTC().Format(time.RFC3339)
	message := fmt.Sprintf("%s is out of service since %s: %s", name, since, outage.Reason)
	switch outage.Cause {
	case "":
		r.Events.Info(names.ReasonRecovered, name+" is back in service")
	case health.Cordoned, deviceplugin.CauseHeld:
		r.Events.Info(names.ReasonCordoned, message)
	default:
		r.Events.Warn(names.ReasonUnhealthy, message)
		struck := func(grant kubelet.Grant) bool {
			uuid, _ := deviceplugin.Split(grant.ID)
			isIt := func(slice inventory.Slice) bool { return slice.UUID == uuid }
			return uuid == part.UUID || part.Slice == nil && slices.ContainsFunc(s.Devices[part.GPU].Slices, isIt)
		}
		for holder, grants := range s.Grants {
			if pod := s.Pods[holder]; pod != nil && slices.ContainsFunc(grants, struck) {
				const left = "The pod's %s. It is left running; create it again to get other GPUs"
				r.Events.WarnPod(pod, names.ReasonUnhealthy, left, message)
			}
		}
	}
}

func (r *HealthReporter) tellMissing(s deviceplugin.State) {
	if s.Node == nil { // its annotation may say that none is missing
		return
	}
	if _, _, err := statedGPUs(s); r.badCount.IsNew(err) {
		r.Events.Warn(names.ReasonConfigInvalid, err.Error())
	}
	expected := expectedGPUs(s)
	if expected > 0 && expected != r.lastExpected {
		r.Events.Warn(names.ReasonMissing, describe.MissingGPUs(s.Topology.Len(), expected)+". "+describe.MissingRemedy)
	}
	r.lastExpected = expected
}

// tellLinks tells of links that have narrowed, died or come back, also to the pods that have both ends.
func (r *HealthReporter) tellLinks(s deviceplugin.State) {
	var better []health.DegradedLink
	t, worse := s.Topology, slices.Clone(s.Degraded)
	for _, last := range r.last.Degraded {
		told := func(l health.DegradedLink) bool { return l.GPUs == last.GPUs && l.Now.Count >= last.Now.Count }
		worse = slices.DeleteFunc(worse, told)
		ends := last.GPUs.Indexes()
		if t.All().Contains(last.GPUs) && t.Link(ends[0], ends[1]).Count >= last.Was.Count {
			better = append(better, health.DegradedLink{GPUs: last.GPUs, Was: last.Now, Now: last.Was})
		}
	}
	if len(better) > 0 {
		r.Events.Info(names.ReasonLinkRestored, "NVLinks are back: "+linksText(better))
	}
	if len(worse) == 0 {
		return
	}
	sentences := append([]string{"NVLinks are down: " + linksText(worse)}, s.Warnings...)
	r.Events.Warn(names.ReasonLinkDegraded, strings.Join(sentences, ". "))
	for _, h := range s.Holders {
		held := s.Set(h.GPUs...)
		outside := func(l health.DegradedLink) bool { return !held.Contains(l.GPUs) }
		own := slices.DeleteFunc(slices.Clone(worse), outside)
		if pod := s.Pods[h.Key()]; pod != nil && len(own) > 0 {
			const down = "NVLinks between the pod's GPUs are down: %s. It now runs on %s"
			r.Events.WarnPod(pod, names.ReasonLinkDegraded, down, linksText(own), describe.Set(t, held))
		}
	}
}

func linksText(links []health.DegradedLink) string {
	var parts []string
	for _, link := range links {
		parts = append(parts, fmt.Sprintf("GPUs %s went from %s to %s", link.GPUs, link.Was, link.Now))
	}
	return strings.Join(describe.Shorten(parts, "and %d more pairs"), "; ")
}

var (
	unhealthyCount = prometheus.NewDesc("gpu_islands_unhealthy_gpus",
		"GPUs that are out of service, or have a slice that is.", nil, nil)
	unhealthySince = prometheus.NewDesc("gpu_islands_unhealthy_since_timestamp_seconds",
		"When a GPU or slice went out of service, and why.", []string{"gpu", "uuid", "cause", "xid"}, nil)
	degradedCount = prometheus.NewDesc("gpu_islands_degraded_links",
		"Pairs of GPUs with fewer NVLinks than they have had since the machine started.", nil, nil)
)

// Collect reads the state at each scrape of Prometheus.
func (r *HealthReporter) Collect(samples chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	s := r.Update()
	if s.Resources == nil {
		return
	}
	_, gpus := unhealthyGPUs(s)
	gauge(unhealthyCount, int64(gpus.Len()))
	gauge(degradedCount, int64(len(s.Degraded)))
	for _, part := range s.Parts() {
		if outage, out := s.Outages[part.UUID]; out {
			xid := ""
			if outage.Cause == inventory.XID {
				xid = strconv.FormatUint(outage.XID, 10)
			}
			gauge(unhealthySince, outage.Since.Unix(), part.Index, part.UUID, string(outage.Cause), xid)
		}
	}
}

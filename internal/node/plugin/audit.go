package plugin

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// quietTime is how long the kubelet must have made no call before the plugin lists pods by itself.
	quietTime = 500 * time.Millisecond
	// auditTimeout leaves an admission that comes during an audit time for its own listing.
	auditTimeout = patience / 2
	// maxAuditInterval is where the interval, which doubles while no pod changes, stops.
	maxAuditInterval = time.Minute
)

// startedPods returns the UIDs of the live GPU pods that the kubelet has admitted.
func (p *Plugin) startedPods() (uids []string) {
	for _, pod := range p.pods {
		if gpupod.Live(pod) && started(pod) && gpupod.UsesDevices(pod) {
			uids = append(uids, string(pod.UID))
		}
	}
	slices.Sort(uids)
	return uids
}

// audit compares the ledger with the kubelet's listing: soon after a GPU pod has started, and then ever more rarely.
func (p *Plugin) audit(ctx context.Context) {
	var audited []string
	interval := quietTime
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, interval)
		isNew := p.await(waiting, func() bool {
			now := p.startedPods()
			isNew := len(without(now, audited)) > 0
			audited = now
			return isNew
		})
		cancel()
		interval = min(2*interval, maxAuditInterval)
		if len(audited) > 0 && (!p.auditIfQuiet(ctx) || isNew) {
			interval = quietTime
		}
	}
}

// auditIfQuiet returns false if an admission may be going on.
func (p *Plugin) auditIfQuiet(ctx context.Context) bool {
	select {
	case p.listing <- struct{}{}:
		defer func() { <-p.listing }()
	default:
		return false
	}
	var quiet, needless bool
	p.observe(func() {
		quiet = p.admitting == 0 && time.Since(p.lastCall) >= quietTime
		// Another plugin's calls cannot be seen. So the kubelet is asked only about new pods, and only while none is on its way.
		if p.observing {
			quiet, needless = !p.anyPod(p.arriving), !p.anyPod(p.unlisted)
		}
	})
	if quiet && !needless {
		p.list(ctx)
	}
	return quiet || needless
}

func (p *Plugin) anyPod(matches func(*corev1.Pod) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.pods)), matches)
}

// arriving reports whether the pod is bound, and the kubelet has yet to ask for some of its devices.
func (p *Plugin) arriving(pod *corev1.Pod) bool {
	return gpupod.Live(pod) && !started(pod) && gpupod.UsesDevices(pod) && p.ledger[pod.UID].Steps < max(len(gpupod.Steps(pod)), 1)
}

// unlisted reports whether the pod has devices about which the kubelet has not been asked.
func (p *Plugin) unlisted(pod *corev1.Pod) bool {
	_, listed := p.grants[client.ObjectKeyFromObject(pod)]
	return gpupod.Live(pod) && gpupod.UsesDevices(pod) && !listed
}

// listNow is for moments at which no admission is expected.
func (p *Plugin) listNow(ctx context.Context) {
	p.listing <- struct{}{}
	defer func() { <-p.listing }()
	p.list(ctx)
}

// list needs its caller to hold p.listing.
func (p *Plugin) list(ctx context.Context) {
	listCtx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	pods, err := p.config.PodResources.List(listCtx)
	if err != nil && ctx.Err() == nil {
		slog.Warn("checking which pods hold GPUs", "error", err)
	}
	p.update(func() {
		p.noteGrants(pods)
		p.adopt(pods.Of(names.GPUResource))
		p.claim()
	})
}

// beginCall times a call of the kubelet, and keeps audits away until quietTime after it.
func (p *Plugin) beginCall() (end func()) {
	start := time.Now()
	p.observe(func() { p.admitting++ })
	return func() {
		p.observe(func() { p.admitting, p.lastCall = p.admitting-1, time.Now() })
		p.metrics.callTimes.Observe(time.Since(start).Seconds())
	}
}

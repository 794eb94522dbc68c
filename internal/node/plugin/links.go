package plugin

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/health"
)

// reviewLinks tells of links that have narrowed, died or come back, also to the pods that have both ends.
func (p *Plugin) reviewLinks() {
	last, next := p.degraded, p.tracker.DegradedLinks(*p.inventory)
	p.degraded = next
	var worse, better []health.DegradedLink
	for _, link := range next {
		if i := slices.IndexFunc(last, func(l health.DegradedLink) bool { return l.GPUs == link.GPUs }); i < 0 || last[i].Now.Count > link.Now.Count {
			worse = append(worse, link)
		}
	}
	for _, link := range last {
		if ends := link.GPUs.Indexes(); p.topology().All().Contains(link.GPUs) && p.topology().Link(ends[0], ends[1]).Count >= link.Was.Count {
			better = append(better, health.DegradedLink{GPUs: link.GPUs, Was: link.Now, Now: link.Was})
		}
	}
	if len(better) > 0 {
		p.tell(corev1.EventTypeNormal, names.ReasonLinkRestored, "NVLinks are back: "+linksText(better))
	}
	if len(worse) == 0 {
		return
	}
	p.tell(corev1.EventTypeWarning, names.ReasonLinkDegraded, strings.Join(append([]string{"NVLinks are down: " + linksText(worse)}, p.inventory.Warnings...), ". "))
	for _, h := range p.ledger {
		held := p.gpus(h.GPUs)
		within := slices.DeleteFunc(slices.Clone(worse), func(link health.DegradedLink) bool { return !held.Contains(link.GPUs) })
		if pod := p.pods[h.name()]; pod != nil && len(within) > 0 {
			p.events.Event(pod, corev1.EventTypeWarning, names.ReasonLinkDegraded,
				fmt.Sprintf("NVLinks between the pod's GPUs are down: %s. It now runs on %s", linksText(within), describe.Set(p.topology(), held)))
		}
	}
}

func linksText(links []health.DegradedLink) string {
	const most = 8
	var parts []string
	for _, link := range links[:min(len(links), most)] {
		parts = append(parts, fmt.Sprintf("GPUs %s went from %s to %s", link.GPUs, link.Was, link.Now))
	}
	if more := len(links) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more pairs", more))
	}
	return strings.Join(parts, "; ")
}

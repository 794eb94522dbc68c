package search

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// podInfo is what kube-scheduler's filters read from a pod's objects. It owes nothing to the extender's reading.
type podInfo struct {
	requests
	gpus                   int
	nodeAffinity           nodeaffinity.RequiredNodeAffinity
	volumeAffinity         []*nodeaffinity.LazyErrorNodeSelector
	affinity, antiAffinity []term
	spreads                []term
}

// requests are CPUs, and memory in GiB.
type requests struct{ cpus, memory int }

func (r requests) plus(other requests) requests {
	return requests{r.cpus + other.cpus, r.memory + other.memory}
}

// fitBeside reports whether a node has room for the requests, if so much of it is in use.
func (r requests) fitBeside(used requests) bool {
	hasCPUs := r.cpus == 0 || used.cpus+r.cpus <= nodeCPUs
	hasMemory := r.memory == 0 || used.memory+r.memory <= nodeMemory
	return hasCPUs && hasMemory
}

// term is a term of a pod affinity, or a spread constraint.
type term struct {
	namespace, topologyKey string
	selector               labels.Selector
	maxSkew                int
}

func (t term) selects(p *pod) bool {
	return p.Namespace == t.namespace && t.selector.Matches(labels.Set(p.Labels))
}

func (t term) joins(a, b *node) bool { return a.Labels[t.topologyKey] == b.Labels[t.topologyKey] }

func (p *pod) termOf(topologyKey string, selector *metav1.LabelSelector) term {
	selects := labels.SelectorFromSet(selector.MatchLabels)
	return term{namespace: p.Namespace, topologyKey: topologyKey, selector: selects}
}

func (p *pod) termsOf(required []corev1.PodAffinityTerm) (terms []term) {
	for _, t := range required {
		terms = append(terms, p.termOf(t.TopologyKey, t.LabelSelector))
	}
	return terms
}

func (c *cluster) readPod(p *pod) podInfo {
	asked := p.Spec.Containers[0].Resources.Requests
	info := podInfo{
		requests:     requests{cpus: int(asked.Cpu().Value()), memory: int(asked.Memory().Value() / gibibyte)},
		gpus:         gpusIn(asked),
		nodeAffinity: nodeaffinity.GetRequiredNodeAffinity(p.Pod),
	}
	if p.claim != nil {
		info.gpus = int(p.claim.Spec.Devices.Requests[0].Exactly.Count)
	}
	affinity := p.Spec.Affinity
	if affinity != nil && affinity.PodAffinity != nil {
		info.affinity = p.termsOf(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity != nil && affinity.PodAntiAffinity != nil {
		info.antiAffinity = p.termsOf(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, constraint := range p.Spec.TopologySpreadConstraints {
		spread := p.termOf(constraint.TopologyKey, constraint.LabelSelector)
		spread.maxSkew = int(constraint.MaxSkew)
		info.spreads = append(info.spreads, spread)
	}
	for _, source := range p.Spec.Volumes {
		for _, object := range c.others {
			// A volume has the name of its claim.
			volume, isVolume := object.(*corev1.PersistentVolume)
			if isVolume && volume.Name == source.PersistentVolumeClaim.ClaimName {
				selector := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)
				info.volumeAffinity = append(info.volumeAffinity, selector)
			}
		}
	}
	return info
}

func gpusIn(resources corev1.ResourceList) int {
	gpus := resources[gpuResource]
	return int(gpus.Value())
}

// status is a filter's answer. Preemption is tried on a node that is unschedulable, and not on an unresolvable one.
type status int

const (
	feasible status = iota
	unschedulable
	unresolvable
)

// layout says which pods are on which nodes, now or in a trial.
type layout struct {
	nodes  []*node
	placed []placed
	// nominees are the pending pods that have preempted.
	nominees []*pod
	// kept is what reservations keep of each node, and owners are their pods. kube-scheduler knows nothing of those.
	kept   map[*node]requests
	owners []placed

	ignoresAffinity, ignoresCordons bool
}

type placed struct {
	*pod
	on *node
}

func (c *cluster) layout() layout {
	l := layout{nodes: c.nodes}
	for _, p := range c.pods {
		if p.node != nil {
			l.placed = append(l.placed, placed{p, p.node})
		} else if p.Status.NominatedNodeName != "" {
			l.nominees = append(l.nominees, p)
		}
	}
	return l
}

func (l layout) with(p *pod, n *node) layout {
	l.placed = append(slices.Clip(l.placed), placed{p, n})
	l.nominees = without(l.nominees, p)
	return l
}

func (l layout) without(pods ...*pod) layout {
	l.placed = where(l.placed, func(p placed) bool { return !slices.Contains(pods, p.pod) })
	return l
}

// filter runs kube-scheduler's filters, but for the count of a DRA driver's devices. As there, the pod has to fit both
// with and without the node's nominees of its own scheduler, and of the same or a higher priority.
func (l layout) filter(p *pod, n *node) status {
	crowded := l
	for _, nominee := range l.nominees {
		isKnown := nominee != p && nominee.Spec.SchedulerName == p.Spec.SchedulerName
		if isKnown && nominee.Status.NominatedNodeName == n.Name && nominee.priority() >= p.priority() {
			crowded = crowded.with(nominee, n)
		}
	}
	result := crowded.runFilters(p, n)
	if result != feasible || len(crowded.placed) == len(l.placed) {
		return result
	}
	return l.runFilters(p, n)
}

func (l layout) runFilters(p *pod, n *node) status {
	switch {
	case n.Spec.Unschedulable && !l.ignoresCordons:
		return unresolvable
	case !matchesNodeAffinity(p, n), !reachesVolumes(p, n), !hasKindOfGPUs(p, n):
		return unresolvable
	case !l.hasResources(p, n), !l.keepsSpread(p, n):
		return unschedulable
	case !l.ignoresAffinity && !l.meetsAffinity(p, n):
		return unresolvable
	case !l.meetsAntiAffinity(p, n):
		return unschedulable
	}
	return feasible
}

func matchesNodeAffinity(p *pod, n *node) bool {
	matches, _ := p.nodeAffinity.Match(n.Node) // the stories have no invalid selector
	return matches
}

func reachesVolumes(p *pod, n *node) bool {
	return !slices.ContainsFunc(p.volumeAffinity, func(selector *nodeaffinity.LazyErrorNodeSelector) bool {
		matches, _ := selector.Match(n.Node)
		return !matches
	})
}

// hasKindOfGPUs reports whether the node offers its GPUs in the way in which the pod asks for them.
func hasKindOfGPUs(p *pod, n *node) bool { return p.gpus == 0 || (p.claim != nil) == (n.slice != nil) }

func (l layout) hasResources(p *pod, n *node) bool {
	gpus := p.gpus
	for _, other := range l.placed {
		if other.on == n {
			gpus += other.gpus
		}
	}
	countsGPUs := p.gpus > 0 && p.claim == nil
	return p.fitBeside(l.used(n)) && (!countsGPUs || gpus <= n.links.Len())
}

func (l layout) used(n *node) requests {
	used := l.kept[n]
	for _, p := range l.placed {
		if p.on == n {
			used = used.plus(p.requests)
		}
	}
	return used
}

func (l layout) keepsSpread(p *pod, n *node) bool {
	for _, spread := range p.spreads {
		count := func(domainOf *node) int {
			return len(where(l.placed, func(other placed) bool {
				return spread.joins(other.on, domainOf) && spread.selects(other.pod) && !other.isTerminating()
			}))
		}
		skew := 0
		for _, other := range l.nodes {
			skew = max(skew, count(n)-count(other))
		}
		if spread.selects(p) {
			skew++
		}
		if skew > spread.maxSkew {
			return false
		}
	}
	return true
}

func (l layout) meetsAffinity(p *pod, n *node) bool {
	for _, t := range p.affinity {
		selected := where(l.placed, func(other placed) bool { return t.selects(other.pod) })
		isFirst := len(selected) == 0 && t.selects(p)
		if !isFirst && !slices.ContainsFunc(selected, func(other placed) bool { return t.joins(other.on, n) }) {
			return false
		}
	}
	return true
}

func (l layout) meetsAntiAffinity(p *pod, n *node) bool {
	conflicts := func(other placed) bool {
		repels := func(from, to *pod) bool {
			return slices.ContainsFunc(from.antiAffinity, func(t term) bool {
				return t.selects(to) && t.joins(other.on, n)
			})
		}
		return repels(p, other.pod) || repels(other.pod, p)
	}
	return !slices.ContainsFunc(l.placed, conflicts) && !slices.ContainsFunc(l.owners, conflicts)
}

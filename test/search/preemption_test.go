package search

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

// candidate is a node on which kube-scheduler could preempt. Its first victim has the highest priority.
type candidate struct {
	node       *node
	victims    []*pod
	violations int
}

// preempt models kube-scheduler's default preemption. It returns the node that the pod is nominated for afterwards.
func (a *attempt) preempt() (nominated string) {
	p := a.pod
	if a.awaitsVictims() {
		return p.Status.NominatedNodeName
	}
	var proposed []candidate
	for _, n := range a.nodes {
		if a.statuses[n] != unschedulable || !a.hasDevices(n) {
			continue
		}
		if c := a.selectVictims(n); len(c.victims) > 0 {
			proposed = append(proposed, c)
		}
	}
	if len(proposed) == 0 {
		return ""
	}
	candidates := a.askExtender(proposed)
	if len(candidates) == 0 {
		return p.Status.NominatedNodeName
	}

	chosen := slices.MinFunc(candidates, compareCandidates)
	a.checkDisruption(disruption{pod: p, victims: chosen.victims, proposed: proposed})
	for _, victim := range chosen.victims {
		a.disrupt(victim, corev1.PodReasonPreemptionByScheduler, "preempted for "+p.String())
	}
	for _, other := range a.layout().nominees {
		isKnown := other.Spec.SchedulerName == p.Spec.SchedulerName
		if isKnown && other.Status.NominatedNodeName == chosen.node.Name && other.priority() < p.priority() {
			update(a.cluster, &other.Pod, func(object *corev1.Pod) { object.Status.NominatedNodeName = "" })
		}
	}
	return chosen.node.Name
}

// awaitsVictims reports whether preempted pods are still leaving a nominated node that the pod may yet get.
func (a *attempt) awaitsVictims() bool {
	n := a.node(a.pod.Status.NominatedNodeName)
	if n == nil || a.statuses[n] == unresolvable {
		return false
	}
	return slices.ContainsFunc(a.lowerPods(n), func(other *pod) bool {
		return conditionOf(other, corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler
	})
}

func (a *attempt) lowerPods(n *node) []*pod {
	return where(a.pods, func(other *pod) bool { return other.node == n && other.priority() < a.pod.priority() })
}

// selectVictims takes all pods of lower priority off the node, and puts back as many as it can: first those that a
// budget protects, and then the most important.
func (a *attempt) selectVictims(n *node) candidate {
	lower := a.lowerPods(n)
	trial := a.layout().without(lower...)
	if trial.filter(a.pod, n) != feasible {
		return candidate{}
	}
	slices.SortStableFunc(lower, byImportance)
	protected := beyondBudget(lower)
	unprotected := where(lower, func(p *pod) bool { return !slices.Contains(protected, p) })

	c := candidate{node: n}
	for _, other := range slices.Concat(protected, unprotected) {
		if reprieved := trial.with(other, n); reprieved.filter(a.pod, n) == feasible {
			trial = reprieved
			continue
		}
		c.victims = append(c.victims, other)
		if slices.Contains(protected, other) {
			c.violations++
		}
	}
	slices.SortStableFunc(c.victims, byImportance)
	return c
}

func byImportance(a, b *pod) int {
	return cmp.Or(cmp.Compare(b.priority(), a.priority()), a.boundAt.Compare(b.boundAt))
}

// beyondBudget returns the running pods that would break a disruption budget, if the pods were deleted in this order.
func beyondBudget(pods []*pod) (beyond []*pod) {
	deleted := map[*workload]int{}
	for _, p := range where(pods, (*pod).isRunning) {
		deleted[p.workload]++
		if deleted[p.workload] > p.workload.allowedDisruptions() {
			beyond = append(beyond, p)
		}
	}
	return beyond
}

// askExtender returns the candidates as the extender has corrected them.
func (a *attempt) askExtender(proposed []candidate) (corrected []candidate) {
	if a.pod.gpus == 0 {
		return proposed
	}
	asked := map[string]*extenderv1.MetaVictims{}
	for _, c := range proposed {
		victims := &extenderv1.MetaVictims{NumPDBViolations: int64(c.violations)}
		for _, victim := range c.victims {
			victims.Pods = append(victims.Pods, &extenderv1.MetaPod{UID: string(victim.UID)})
		}
		asked[c.node.Name] = victims
	}
	args := extenderv1.ExtenderPreemptionArgs{Pod: a.pod.Pod, NodeNameToMetaVictims: asked}
	result := call[extenderv1.ExtenderPreemptionResult](a.product, "preempt", args)
	for _, n := range a.nodes {
		victims := result.NodeNameToMetaVictims[n.Name]
		if victims == nil || len(victims.Pods) == 0 {
			continue
		}
		c := candidate{node: n, violations: int(victims.NumPDBViolations)}
		for _, victim := range victims.Pods {
			c.victims = append(c.victims, a.podByUID(victim.UID))
		}
		corrected = append(corrected, c)
	}
	return corrected
}

func compareCandidates(a, b candidate) int {
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.victims[0].priority(), b.victims[0].priority()),
		cmp.Compare(len(a.victims), len(b.victims)),
		b.victims[0].boundAt.Compare(a.victims[0].boundAt),
	)
}

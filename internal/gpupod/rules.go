package gpupod

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// rulesOf reads the pod's required anti-affinity and its hard spread constraints.
func rulesOf(pod *corev1.Pod, demands nodeDemands) (rules []placement.Rule) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		rules = termRules(pod.Namespace, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		selector := spread.LabelSelector.DeepCopy()
		for _, key := range spread.MatchLabelKeys {
			if value, has := pod.Labels[key]; has {
				metav1.AddLabelToSelector(selector, key, value)
			}
		}
		byAffinity := *cmp.Or(spread.NodeAffinityPolicy, new(corev1.NodeInclusionPolicyHonor))
		byTaints := *cmp.Or(spread.NodeTaintsPolicy, new(corev1.NodeInclusionPolicyIgnore))
		rules = append(rules, placement.Rule{
			Key:     spread.TopologyKey,
			Selects: termSelector(pod.Namespace, corev1.PodAffinityTerm{LabelSelector: selector}),
			MaxSkew: int(spread.MaxSkew), MinDomains: int(*cmp.Or(spread.MinDomains, new(int32(1)))),
			Counts: func(n *placement.Node) bool {
				return (byAffinity == corev1.NodeInclusionPolicyIgnore || demands.matches(n)) &&
					(byTaints == corev1.NodeInclusionPolicyIgnore || demands.untolerated(n) == "")
			},
		})
	}
	return rules
}

func termRules(namespace string, terms []corev1.PodAffinityTerm) (rules []placement.Rule) {
	for _, term := range terms {
		rules = append(rules, placement.Rule{Key: term.TopologyKey, Selects: termSelector(namespace, term)})
	}
	return rules
}

// shunsOf takes a term that selects namespaces by their labels to be for all of them.
func shunsOf(namespace string, terms []corev1.PodAffinityTerm) []placement.Rule {
	terms = slices.Clone(terms)
	for i := range terms {
		if terms[i].NamespaceSelector != nil {
			terms[i].NamespaceSelector = &metav1.LabelSelector{}
		}
	}
	return termRules(namespace, terms)
}

// termSelector misses the pods of namespaces that are selected by their labels, which the extender does not watch.
func termSelector(own string, term corev1.PodAffinityTerm) placement.Selector {
	namespaces, byLabels := term.Namespaces, Selector(term.LabelSelector)
	if len(namespaces) == 0 && term.NamespaceSelector == nil {
		namespaces = []string{own}
	}
	all := term.NamespaceSelector != nil && term.NamespaceSelector.Size() == 0
	return func(pod *placement.Pod) bool {
		return (all || slices.Contains(namespaces, pod.Namespace)) && byLabels.Selects(pod)
	}
}

// hasWishes reports whether the pod states a preference that kube-scheduler's own scores would follow.
func hasWishes(spec corev1.PodSpec) bool {
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	nodes := cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution
	near := cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution
	apart := cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution
	return len(nodes)+len(near)+len(apart) > 0 ||
		slices.ContainsFunc(spec.TopologySpreadConstraints, func(spread corev1.TopologySpreadConstraint) bool {
			return spread.WhenUnsatisfiable == corev1.ScheduleAnyway
		})
}

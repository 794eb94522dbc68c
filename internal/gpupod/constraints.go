package gpupod

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// readConstraints adds what the pod demands of its node and its neighbours.
// As in kube-scheduler, a selector that cannot be parsed matches nothing.
func readConstraints(object *corev1.Pod, pod *placement.Pod) {
	pod.HostPorts = hostPorts(object.Spec)
	for _, volume := range object.Spec.Volumes {
		claim := placement.ClaimID{Namespace: pod.Namespace}
		if volume.PersistentVolumeClaim != nil {
			claim.Name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral != nil {
			claim.Name = ephemeral.VolumeClaimName(object, &volume)
		}
		if claim.Name != "" {
			pod.Claims = append(pod.Claims, claim)
		}
	}
	affinity := cmp.Or(object.Spec.Affinity, &corev1.Affinity{})
	if affinity.PodAntiAffinity != nil {
		terms := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		pod.Repels, pod.Shuns = selectorOf(terms), shunsOf(pod.Namespace, terms)
	}
	if object.Spec.NodeName != "" && pod.Gang == nil && !pod.Movable {
		return // the rest matters only to a pod that looks for a node, or stands for one to come
	}

	if affinity.PodAffinity != nil {
		terms := affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		pod.Needs, pod.Seeks = selectorOf(terms), termRules(pod.Namespace, terms)
	}
	var spreads []*metav1.LabelSelector
	for _, constraint := range object.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			spreads = append(spreads, constraint.LabelSelector)
		}
	}
	pod.Spreads = Selector(spreads...)
	demands := nodeDemands{object.Spec.Tolerations, nodeaffinity.GetRequiredNodeAffinity(object)}
	pod.Unmet, pod.Rules = demands.unmetBy, rulesOf(object, demands)
}

// hostPorts leaves out those of init containers that end, as kube-scheduler does.
func hostPorts(spec corev1.PodSpec) (taken []placement.HostPort) {
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		for _, port := range c.Ports {
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if protocol := string(port.Protocol); port.HostPort != 0 && (sidecar || i >= len(spec.InitContainers)) {
				taken = append(taken, placement.HostPort{Protocol: protocol, IP: port.HostIP, Port: port.HostPort})
			}
		}
	}
	return taken
}

func selectorOf(terms []corev1.PodAffinityTerm) placement.Selector {
	var selectors []*metav1.LabelSelector
	for _, term := range terms {
		selectors = append(selectors, term.LabelSelector)
	}
	return Selector(selectors...)
}

// Selector picks the pods whose labels match any of the selectors.
func Selector(selectors ...*metav1.LabelSelector) placement.Selector {
	var parsed []labels.Selector
	for _, selector := range selectors {
		if valid, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			parsed = append(parsed, valid)
		}
	}
	if parsed == nil {
		return nil
	}
	return func(pod *placement.Pod) bool {
		return slices.ContainsFunc(parsed, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
	}
}

// NodeSelector picks the nodes that match.
func NodeSelector(selector *corev1.NodeSelector) placement.NodeSelector {
	lazy := nodeaffinity.NewLazyErrorNodeSelector(selector)
	return func(n *placement.Node) bool {
		matches, _ := lazy.Match(selectable(n))
		return matches
	}
}

// selectable has what a node selector looks at.
func selectable(n *placement.Node) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
}

type nodeDemands struct {
	tolerations []corev1.Toleration
	affinity    nodeaffinity.RequiredNodeAffinity
}

func (d nodeDemands) unmetBy(n *placement.Node) string {
	reason := d.untolerated(n)
	if reason == "" && !d.matches(n) {
		return "the pod's node selector or affinity does not match"
	}
	return reason
}

func (d nodeDemands) matches(n *placement.Node) bool {
	matches, _ := d.affinity.Match(selectable(n))
	return matches
}

func (d nodeDemands) untolerated(n *placement.Node) string {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!schedulinghelper.TolerationsTolerateTaint(logr.Discard(), d.tolerations, &taint, true)
	}
	if n.Cordoned && repels(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return "the node is cordoned"
	}
	for _, t := range n.Taints {
		if taint := (corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}); repels(taint) {
			return "the pod does not tolerate the taint " + taint.ToString()
		}
	}
	return ""
}

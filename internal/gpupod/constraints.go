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

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// readConstraints adds what the pod demands of its node and its neighbours.
// As in kube-scheduler, a selector that cannot be parsed matches nothing.
func readConstraints(object *corev1.Pod, pod *snapshot.Pod) {
	pod.HostPorts = hostPorts(object.Spec)
	for _, volume := range object.Spec.Volumes {
		claim := snapshot.PVCKey{Namespace: pod.Namespace}
		if volume.PersistentVolumeClaim != nil {
			claim.Name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral != nil {
			claim.Name = ephemeral.VolumeClaimName(object, &volume)
		}
		if claim.Name != "" {
			pod.PVCs = append(pod.PVCs, claim)
		}
	}
	affinity := cmp.Or(object.Spec.Affinity, &corev1.Affinity{})
	if affinity.PodAntiAffinity != nil {
		terms := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		pod.RequiredAntiAffinityTerms = affinityTerms(pod.Namespace, terms)
	}
	if object.Spec.NodeName != "" && pod.Gang == nil && !pod.Movable {
		return // the rest matters only to a pod that looks for a node, or stands for one to come
	}

	if affinity.PodAffinity != nil {
		terms := affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		pod.RequiredAffinityTerms = affinityTerms(pod.Namespace, terms)
	}
	demands := nodeDemands{object.Spec.Tolerations, nodeaffinity.GetRequiredNodeAffinity(object)}
	pod.Unmet = demands.unmetBy
	pod.SpreadConstraints = spreadConstraints(object, demands)
}

// hostPorts leaves out those of init containers that end, as kube-scheduler does.
func hostPorts(spec corev1.PodSpec) (taken []snapshot.HostPort) {
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		for _, port := range c.Ports {
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if protocol := string(port.Protocol); port.HostPort != 0 && (sidecar || i >= len(spec.InitContainers)) {
				taken = append(taken, snapshot.HostPort{Protocol: protocol, IP: port.HostIP, Port: port.HostPort})
			}
		}
	}
	return taken
}

// Selector picks the pods whose labels match.
func Selector(selector *metav1.LabelSelector) snapshot.Selector {
	parsed := parseSelector(selector)
	return func(pod *snapshot.Pod) bool { return parsed.Matches(labels.Set(pod.Labels)) }
}

func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// selectable has what a node selector looks at.
func selectable(n *snapshot.Node) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
}

type nodeDemands struct {
	tolerations []corev1.Toleration
	affinity    nodeaffinity.RequiredNodeAffinity
}

// unmetBy says which demand rules the node out. It is empty if none does.
func (d nodeDemands) unmetBy(n *snapshot.Node) string {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if n.Cordoned && !d.tolerates(cordon) {
		return "the node is cordoned"
	}
	if taint := d.untolerated(n); taint != nil {
		return "the pod does not tolerate the taint " + taint.ToString()
	}
	if !d.matches(n) {
		return "the pod's node selector or affinity does not match"
	}
	return ""
}

func (d nodeDemands) matches(n *snapshot.Node) bool {
	matches, _ := d.affinity.Match(selectable(n))
	return matches
}

// untolerated returns the first of the node's taints that keeps the pod off, or nil. A cordon is not a taint.
func (d nodeDemands) untolerated(n *snapshot.Node) *corev1.Taint {
	for _, t := range n.Taints {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		if !d.tolerates(taint) {
			return new(taint)
		}
	}
	return nil
}

func (d nodeDemands) tolerates(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule ||
		schedulinghelper.TolerationsTolerateTaint(logr.Discard(), d.tolerations, &taint, true)
}

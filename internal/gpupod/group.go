package gpupod

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// GroupName is empty for a pod without a group. A name that comes from a workload has a colon, which no label's value has.
func GroupName(pod *corev1.Pod) string {
	_, indexed := pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	switch {
	case pod.Labels[names.GroupLabel] != "" || pod.Annotations[names.RDMAAnnotation] == "":
		return pod.Labels[names.GroupLabel]
	case pod.Labels[names.LeaderWorkerGroupLabel] != "":
		return "leaderworkerset:" + pod.Labels[names.LeaderWorkerGroupLabel]
	case pod.Labels[names.JobSetLabel] != "":
		return "jobset:" + pod.Labels[names.JobSetLabel]
	case indexed && pod.Labels[batchv1.ControllerUidLabel] != "":
		return "job:" + pod.Labels[batchv1.ControllerUidLabel]
	}
	return ""
}

// Group returns a name that is unique in the cluster.
func Group(pod *corev1.Pod) placement.GroupID {
	if name := GroupName(pod); name != "" {
		return placement.GroupID(pod.Namespace + "/" + name)
	}
	return ""
}

// alone reports whether a host port or an anti-affinity is likely to keep a pod's fellows off its node.
func alone(pod *corev1.Pod) bool {
	affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).PodAntiAffinity, &corev1.PodAntiAffinity{})
	return len(HostPorts(pod)) > 0 || slices.ContainsFunc(affinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(pod.Labels))
	})
}

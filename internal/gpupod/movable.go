package gpupod

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// replacers are the controllers that make an evicted pod again, on any node.
var replacers = []string{"apps/v1 ReplicaSet", "v1 ReplicationController", "apps/v1 StatefulSet", "batch/v1 Job"}

// replaceable reports whether an eviction would lead to a pod like this one, whose place a snapshot can foresee.
func replaceable(object *corev1.Pod, pod *snapshot.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	templateHasNode := slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "kube-controller-manager" && Manages(entry, "nodeName")
	})
	return owner != nil && slices.Contains(replacers, owner.APIVersion+" "+owner.Kind) && !templateHasNode &&
		pod.GPUs > 0 && pod.Invalid == "" && pod.Gang == nil && object.Spec.SchedulingGroup == nil &&
		pod.PodSet == "" && !pod.Pinned
}

func unready(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodRunning || Condition(pod, corev1.PodReady).Status == corev1.ConditionFalse
}

// Job returns the pod's controller if that is a Job, and nil otherwise.
func Job(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.APIVersion == "batch/v1" && owner.Kind == "Job" {
		return owner
	}
	return nil
}

// IgnoresEvictions reports whether the Job's pod failure policy counts no failure for an evicted pod.
// The first rule that matches decides, and such a pod is taken to end by SIGTERM or SIGKILL.
func IgnoresEvictions(job *batchv1.Job) bool {
	if job.Spec.PodFailurePolicy == nil {
		return false
	}
	const killed, terminated = 137, 143
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		ignores := rule.Action == batchv1.PodFailurePolicyActionIgnore
		if slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		}) {
			return ignores
		}
		if codes := rule.OnExitCodes; codes != nil && !ignores {
			in := codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
			if slices.Contains(codes.Values, killed) == in || slices.Contains(codes.Values, terminated) == in {
				return false
			}
		}
	}
	return false
}

// HasLocalData reports whether the pod has a volume on its node's disk, whose content a move would leave behind.
func HasLocalData(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
	})
}

package gpupod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Stranded returns the condition that an uninstall writes to a pod which it leaves waiting, if the pod has it.
func Stranded(pod *corev1.Pod) (corev1.PodCondition, bool) {
	if condition := Condition(pod, corev1.PodScheduled); condition.Reason == names.ReasonStranded {
		return condition, true
	}
	return corev1.PodCondition{}, false
}

package gpupod_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestAPodThatIsBeingResizedCountsAsKubeSchedulerCountsIt(t *testing.T) {
	cpus := func(count int64) *corev1.ResourceRequirements {
		amount := *resource.NewQuantity(count, resource.DecimalSI)
		return &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: amount}}
	}
	for name, test := range map[string]struct {
		asks, has, want int64
		pending         string
	}{
		"shrinking":  {asks: 2, has: 8, want: 8},
		"deferred":   {asks: 8, has: 2, want: 8, pending: corev1.PodReasonDeferred},
		"infeasible": {asks: 1000, has: 2, want: 2, pending: corev1.PodReasonInfeasible},
	} {
		ofContainer := lab.Pod("container", 1, lab.WithCPUs(test.asks))
		ofContainer.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: cpus(test.has)}}
		ofPod := lab.Pod("pod", 1)
		ofPod.Spec.Resources = cpus(test.asks)
		ofPod.Status.Resources = cpus(test.has)
		for _, pod := range []*corev1.Pod{ofContainer, ofPod} {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: test.pending}}
			if got := gpupod.Read(pod).Requests["cpu"]; got != test.want*1000 {
				t.Errorf("%s, at the level of the %s: it counts %dm", name, pod.Name, got)
			}
		}
	}
}

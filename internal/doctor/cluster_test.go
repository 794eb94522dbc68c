package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestSchedulerSkew(t *testing.T) {
	for image, want := range map[string]Severity{
		"host:5000/kube-scheduler:v1.34.0":  "",
		"kube-scheduler:v1.33.5@sha256:abc": Note,
		"kube-scheduler:v1.32.9":            Fault,
		"kube-scheduler:v1.35.0":            Fault,
		"host:5000/kube-scheduler":          Note,
	} {
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "extender"}, {Name: "kube-scheduler", Image: image}},
			},
		}
		if got, message := skew(pod, "v1.34.3-eks-abc123"); got != want {
			t.Errorf("%s: got %q (%s), want %q", image, got, message, want)
		}
	}
}

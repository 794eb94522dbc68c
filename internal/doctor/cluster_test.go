package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

func TestSchedulerSkew(t *testing.T) {
	for image, want := range map[string]Severity{
		"host:5000/kube-scheduler:v1.34.3":  "",
		"kube-scheduler:v1.34.10":           "",
		"kube-scheduler:v1.34.2":            Warning,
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
		if got, message := skew(pod, version.MustParseGeneric("v1.34.3-eks-abc123"), ""); got != want {
			t.Errorf("%s: got %q (%s), want %q", image, got, message, want)
		}
	}
}

func TestALongTermPatchOfAKSAsksForNoImageThatDoesNotExist(t *testing.T) {
	for tag, want := range map[string]Severity{"v1.30.0": Warning, "v1.30.14": ""} {
		container := corev1.Container{Name: "kube-scheduler", Image: "kube-scheduler:" + tag}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
		if got, message := skew(pod, version.MustParseGeneric("v1.30.101"), ""); got != want {
			t.Errorf("%s: got %q (%s), want %q", tag, got, message, want)
		}
	}
}

func TestASchedulerBelowTheLowestGoodPatchIsReported(t *testing.T) {
	for tag, want := range map[string]Severity{"v1.34.1": Warning, "v1.34.10": ""} {
		container := corev1.Container{Name: "kube-scheduler", Image: "kube-scheduler:" + tag}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
		got, message := skew(pod, version.MustParseGeneric("v1.34.1"), "v1.34.10")
		if got != want {
			t.Errorf("%s: got %q (%s), want %q", tag, got, message, want)
		}
	}
}

func TestWhichFeatureGatesOurSchedulerLacks(t *testing.T) {
	own := gates{"A": true, "C": true, "SchedulerAsyncPreemption": false}
	const b, c = "scheduler.featureGates.B=true", "scheduler.featureGates.C=false"
	for command, want := range map[string]string{
		"kube-scheduler|--feature-gates=A=true,B=true|--profiling=true":     b,
		"kube-scheduler|--feature-gates|C=false|--feature-gates=B=True":     b + " " + c,
		`sh|-c|exec kube-scheduler --feature-gates="B=true" 1>>/var/log/ks`: b,
		"kube-scheduler|--feature-gates=SchedulerAsyncPreemption=true":      "",
	} {
		cluster := gatesOf(&corev1.Container{Command: strings.Split(command, "|")})
		if got := strings.Join(cluster.values(own), " "); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestTheGatesOfPodGroupsAreNotRepeatedWhereTheExtenderKeepsTheirGangs(t *testing.T) {
	cluster := gates{"A": true, "GenericWorkload": true, "GangScheduling": true, "CompositePodGroup": true}
	for server, want := range map[string]int{"v1.35.2": 4, "v1.36.0": 1} {
		if got := cluster.repeatable(version.MustParseGeneric(server)); len(got) != want || !got["A"] {
			t.Errorf("%s: got %v, want %d gates", server, got, want)
		}
	}
}

package explain

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestFindPod(t *testing.T) {
	labelled := func(key, value string) lab.PodOption {
		return func(pod *corev1.Pod) { pod.Labels = map[string]string{key: value} }
	}
	replica := []lab.PodOption{
		fixture.OwnedBy("ReplicaSet", "web-abc"), labelled(appsv1.DefaultDeploymentUniqueLabelKey, "abc"),
	}
	s := newServer(t,
		fixture.At("a0", replica...), waiting("web-1", 1, replica...), fixture.Pod("web-0", 0, replica...),
		waiting("web-2", 1, append(replica, fixture.Priority(9))...),
		waiting("nightly", 1, fixture.OwnedBy("Job", "cron-2900")),
		waiting("member", 1, labelled(names.JobSetLabel, "set")),
		waiting("web-1", 1, inNamespace("research")))
	for given, want := range map[string]string{
		"web-1":               "default/web-1 ",
		"po/web-1":            "default/web-1 ",
		"research/web-1":      "research/web-1 ",
		"deploy/web":          "default/web-2 deploy/web has 3 GPU pods, 2 without a node.",
		"deployment.apps/web": "default/web-2 deployment.apps/web has 3",
		"jobs/cron-2900":      "default/nightly ",
		"cj/cron":             "default/nightly ",
		"jobset/set":          "default/member ",
		"absent":              `there is no pod "absent" in the namespace "default"; `,
		"job/web":             `there is no pod "web" in the namespace "job", and no GPU pod of "job/web"`,
	} {
		pod, note, err := FindPod(t.Context(), s, "default", given)
		if err != nil {
			begins(t, []string{err.Error()}, want)
			continue
		}
		begins(t, []string{pod.Namespace + "/" + pod.Name + " " + note}, want)
	}
}

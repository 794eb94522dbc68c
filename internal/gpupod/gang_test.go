package gpupod_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestWhichPodsAreInAGang(t *testing.T) {
	const (
		job     = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]"
		indexed = job + ", annotations: {batch.kubernetes.io/job-completion-index: '0'"
		sized   = "labels: {gpu-islands.io/group: g}, annotations: {gpu-islands.io/group-size: '3'"
	)
	for _, c := range []struct {
		gpus                 int
		metadata, spec, want string
	}{
		{4, "", "", "none"},
		{4, job, "", "none"},
		{4, job + ", labels: {kueue.x-k8s.io/podset: main}", "", "default/job/j/u 0 jobs"},
		{1, job + ", labels: {kueue.x-k8s.io/podset: main}", "", "default/job/j/u 0 jobs"},
		{4, job, "subdomain: s", "none"},
		{4, indexed + "}", "", "none"},
		{4, indexed + "}", "subdomain: s", "default/job/j/u 0 jobs"},
		{4, indexed + "}, labels: {gpu-islands.io/group: g}", "", "default/job/j/u 0 jobs"},
		{4, indexed + ", gpu-islands.io/group-size: '1'}", "subdomain: s", "none"},
		{4, indexed + ", gpu-islands.io/group-size: '3'}", "", "default/job/j/u 3 "},
		{4, "annotations: {gpu-islands.io/group-size: '3'}", "", "error"},
		{4, indexed + ", gpu-islands.io/group-within: nvlink-domain}", "", "default/job/j/u 0 jobs"},
		{1, indexed + "}", "", "none"},
		{1, indexed + "}", "subdomain: s", "default/job/j/u 0 jobs"},
		{1, indexed + ", gpu-islands.io/rdma: any}", "", "default/job/j/u 0 jobs"},
		{1, sized + "}", "", "default/group/g 3 "},
		{4, sized + "}", "schedulingGroup: {podGroupName: native}", "none"},
		{4, sized + ", kueue.x-k8s.io/workload: w}", "nodeSelector: {kubernetes.io/hostname: h}", "none"},
		{4, "annotations: {gpu-islands.io/group-within: nvlink-domain}", "", "error"},
	} {
		pod := lab.Pod("pod", c.gpus)
		lab.Must(t, yaml.Unmarshal(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", c.metadata, c.spec), pod))
		if got := gangOf(pod); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func gangOf(pod *corev1.Pod) string {
	switch gang, err := gpupod.Gang(pod, gpupod.GPUs(pod)); {
	case err != nil:
		return "error"
	case gang == nil:
		return "none"
	default:
		return fmt.Sprint(gang.ID, " ", gang.Size, " ", gang.Source.Resource)
	}
}

func TestTheSizeThatASourceGives(t *testing.T) {
	const workers = "pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 4, " +
		"template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}}"
	for _, c := range []struct {
		resource, fields string
		jobs, want       int
	}{
		{"jobs", "spec: {completions: 3, parallelism: 8}", 1, 3},
		{"jobs", "spec: {completions: 3, parallelism: 3}", 2, 6},
		{"jobs", "spec: {completions: 3, parallelism: 3}, status: {succeeded: 1}", 1, 2},
		{"jobs", "spec: {completions: 9, parallelism: 3}", 1, 1},
		{"jobs", "spec: {completions: 99999, parallelism: 99999}", 1, 1},
		{"podgroups", "spec: {minMember: 5}", 0, 5},
		{"pytorchjobs", "spec: {" + workers + "}", 0, 4},
		{"pytorchjobs", "spec: {elasticPolicy: {minReplicas: 2}, " + workers + "}", 0, 2},
	} {
		var object unstructured.Unstructured
		lab.Must(t, yaml.Unmarshal([]byte("{kind: Any, "+c.fields+"}"), &object))
		got, err := gpupod.GangSize(snapshot.SizeSource{Resource: c.resource, Jobs: c.jobs}, &object)
		if err != nil || got != c.want {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

package gpupod_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

type keys = map[string]string

func TestTheEffectiveRequest(t *testing.T) {
	for want, options := range map[int][]lab.PodOption{
		2: {lab.WithInit("a", 1)},
		3: {lab.WithSidecar("a", 1)},
		4: {lab.WithInit("a", 4), lab.WithSidecar("b", 1)},
		5: {lab.WithSidecar("a", 1), lab.WithInit("b", 0), lab.WithInit("c", 4)},
	} {
		if got := gpupod.Read(lab.Pod("pod", 2, options...)).GPUs; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestOnlyKueuePinsAPod(t *testing.T) {
	host, kueue := keys{corev1.LabelHostname: "node"}, keys{"kueue.x-k8s.io/workload": "job"}
	for _, test := range []struct {
		selector, annotations keys
		want                  bool
	}{{host, kueue, true}, {host, nil, false}, {nil, kueue, false}} {
		pod := lab.Pod("pod", 1)
		pod.Annotations, pod.Spec.NodeSelector = test.annotations, test.selector
		if got := gpupod.Read(pod); got.Pinned != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestWhichGroupAPodIsIn(t *testing.T) {
	rdma := keys{names.RDMAAnnotation: "any"}
	indexed := keys{names.RDMAAnnotation: "any", batchv1.JobCompletionIndexAnnotation: "0"}
	for _, test := range []struct {
		labels, annotations keys
		want                placement.GroupID
	}{
		{keys{names.GroupLabel: "a"}, nil, "default/a"},
		{keys{names.GroupLabel: "a", names.JobSetLabel: "b"}, rdma, "default/a"},
		{keys{names.JobSetLabel: "b"}, nil, ""},
		{keys{names.JobSetLabel: "b", batchv1.ControllerUidLabel: "c"}, indexed, "default/jobset:b"},
		{keys{batchv1.ControllerUidLabel: "c"}, indexed, "default/job:c"},
		{keys{batchv1.ControllerUidLabel: "c"}, rdma, ""},
		{keys{names.LeaderWorkerGroupLabel: "d"}, rdma, "default/leaderworkerset:d"},
	} {
		pod := lab.Pod("a", 1)
		pod.Labels, pod.Annotations = test.labels, test.annotations
		if got := gpupod.Read(pod).Group; got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

package workloads

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func labelled(labels map[string]string) lab.PodOption {
	return func(pod *corev1.Pod) { pod.Labels = maps.Clone(labels) }
}

func parse(t testing.TB, manifest string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(manifest), object))
	return object
}

func TestAJobSetWithoutAnOrderStartsWhole(t *testing.T) {
	startsWhole(t, "learn", 3, func(s *site) { s.apply("workloads/jobset-of-two") })
}

func TestAJobSetWithAnOrderStartsByReplicatedJob(t *testing.T) {
	s := newSite(t, "two-islands", "two-islands")
	first := s.hold(0, 0)
	second := s.hold(0, 4)
	third := s.hold(1, 0)
	s.apply("workloads/jobset-of-two",
		"- name: learner", "- name: learner\n      replicas: 2",
		"  replicatedJobs:", "  startupPolicy: {startupPolicyOrder: InOrder}\n  replicatedJobs:",
		"nvidia.com/gpu: 4", "nvidia.com/gpu: 4\n            metadata: {annotations: {gpu-islands.io/policy: require}}")
	s.want("learn-actors", "2 waiting")
	s.islands("1 of 2 sets are ready", "queue")
	s.remove(first)
	s.want("learn-actors", "2 linked")

	s.want("learn-learner", "2 waiting")
	s.remove(second)
	s.islands("1 of 2 sets are ready", "queue")
	s.want("learn-learner", "2 waiting")
	s.remove(third)
	s.want("learn-learner", "2 linked")
}

// The TrainJob has the real CRD. The test makes the JobSet as Trainer does, and JobSet's controller runs it.
func TestATrainJobWaitsForRoomForItsLauncher(t *testing.T) {
	must(t, cluster.InstallCRDs(t.Context(), "github.com/kubeflow/trainer/v2", "manifests/base/crds/*_trainjobs.yaml"))
	startsWhole(t, "tune", 2, func(s *site) {
		job := s.example("workloads/trainjob")[0]
		job.SetNamespace(s.namespace)
		must(t, cluster.Client.Create(t.Context(), job))
		set := s.example("workloads/jobset-of-two", "actors", "node",
			"- name: learner", "- name: launcher\n      dependsOn: [{name: node, status: Ready}]")[0]
		set.SetName(job.GetName())
		set.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())})
		s.create(set)
	})
}

func rayHost(cluster, replica string, host int) *corev1.Pod {
	return lab.Pod(fmt.Sprint(replica, "-", host), 4, lab.Plain, labelled(map[string]string{
		names.RayClusterLabel: cluster, names.RayGroupLabel: "shards", names.RayReplicaLabel: replica,
	}))
}

// The RayCluster has the real CRD. The test makes the pods, which are service pods as KubeRay's are.
func TestARayReplicaStartsWholeAndTheNextOneWaits(t *testing.T) {
	const module = "github.com/ray-project/kuberay/ray-operator"
	must(t, cluster.InstallCRDs(t.Context(), module, "config/crd/bases/*_rayclusters.yaml"))
	s := newSite(t, "two-islands", "two-islands")
	ray := s.example("workloads/raycluster")[0]
	ray.SetNamespace(s.namespace)
	must(t, cluster.Client.Create(t.Context(), ray))
	addHost := func(replica string, host int) {
		pod := rayHost(ray.GetName(), replica, host)
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(ray, ray.GroupVersionKind())}
		s.create(pod)
	}
	for host := range 3 {
		addHost("first", host)
	}
	s.want("first", "3 linked")
	addHost("second", 0)
	s.want("second", "1 waiting")
	s.islands("(2 pods still to come)", "queue")
}

func TestRayHostsWithoutTheirClusterAreCounted(t *testing.T) {
	s := newSite(t, "two-islands", "two-islands")
	for host := range 3 {
		s.create(rayHost("missing", "first", host))
		s.create(rayHost("missing", "second", host))
	}
	s.want("", "3 linked, 3 waiting")
	s.islands("1 of 3 sets are ready", "queue")
}

// The PodGang's CRD is a stand-in, and the test makes the pods. The router has a pod to spare, and no GPUs.
func TestAGrovePodGangStartsWhole(t *testing.T) {
	cluster.MustKubectl(t, "create", "--filename", "testdata/podgang-crd.yaml")
	s := newSite(t, "two-islands", "two-islands")
	s.hold(0, 0)
	holder := s.hold(0, 4)
	gang := parse(t, `{apiVersion: scheduler.grove.io/v1alpha1, kind: PodGang, metadata: {name: serve},
		spec: {podgroups: [
			{name: router, minReplicas: 1, podReferences: [{name: router-0}, {name: router-1}]},
			{name: prefill, minReplicas: 1, podReferences: [{name: shard-0}]},
			{name: decode, minReplicas: 2, podReferences: [{name: shard-1}, {name: shard-2}]}]}}`)
	gang.SetNamespace(s.namespace)
	s.until(func() error { return cluster.Client.Create(t.Context(), gang) })
	inGang := labelled(map[string]string{names.GrovePodGangLabel: "serve"})
	for i := range 2 {
		s.create(lab.Pod(fmt.Sprint("router-", i), 0, lab.Plain, inGang))
		s.create(lab.Pod(fmt.Sprint("shard-", i), 4, lab.Plain, inGang))
	}
	s.islands("2 of 3 sets are ready (1 pod still to come)", "queue")
	s.create(lab.Pod("shard-2", 4, lab.Plain, inGang))
	s.want("shard", "3 waiting")
	s.remove(holder)
	s.want("shard", "3 linked")
}

package filters

import (
	"context"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// All scenarios share these.
var (
	namespaces = []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "red", Labels: map[string]string{teamLabel: "research"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "green", Labels: map[string]string{teamLabel: "research"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "blue", Labels: map[string]string{teamLabel: "product"}}},
	}
	sandbox = &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox"},
		Handler:    "sandbox",
		Overhead:   &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: cpus(1500)}},
	}
)

// startCluster runs etcd and kube-apiserver until the test ends.
func startCluster(t *testing.T) *lab.Cluster {
	root, err := lab.Root()
	lab.Must(t, err)
	fetch := filepath.Join(root, "hack", "fetch-tools.sh")
	_, err = lab.OutputWithin(t.Context(), lab.BuildTimeout, fetch, "etcd", "kube-apiserver", "kube-scheduler")
	lab.Must(t, err)

	t.Setenv("GOGC", "400") // the control plane is faster with more memory
	// No controller would remove that plugin's finalizers from volumes and claims.
	options := lab.Options{MoreFlags: []string{"--disable-admission-plugins=StorageObjectInUseProtection"}}
	cluster, err := lab.Start(t.Context(), lab.ProgramsAt(root, ""), t.TempDir(), options)
	lab.Must(t, err)
	t.Cleanup(cluster.Stop)
	createAll(t, cluster, []*nodev1.RuntimeClass{sandbox})
	createAll(t, cluster, namespaces)
	return cluster
}

// createAll creates the objects, and updates them with what the API server has made of them.
func createAll[T client.Object](t *testing.T, cluster *lab.Cluster, objects []T) {
	t.Helper()
	for _, object := range objects {
		lab.Must(t, cluster.Client.Create(t.Context(), object))
	}
}

// create stores the scenario in the cluster. Its objects are then as the API server has them.
func (s *scenario) create(t *testing.T, cluster *lab.Cluster) {
	createAll(t, cluster, s.nodes)
	createAll(t, cluster, s.volumes)
	for _, pod := range s.bound {
		createBound(t, cluster, pod)
	}
	createAll(t, cluster, s.pending)
	for _, pod := range slices.Concat(s.bound, s.pending) {
		s.adoptEphemeralClaims(pod)
	}
	createAll(t, cluster, s.claims)
}

// createBound creates a pod with its status, and deletes it gracefully if it is meant to be terminating.
func createBound(t *testing.T, cluster *lab.Cluster, pod *corev1.Pod) {
	ctx := t.Context()
	wanted := pod.DeepCopy()
	lab.Must(t, cluster.Client.Create(ctx, pod))
	pod.Status.Phase = wanted.Status.Phase
	pod.Status.ContainerStatuses = wanted.Status.ContainerStatuses
	lab.Must(t, cluster.Client.Status().Update(ctx, pod))
	if wanted.DeletionTimestamp != nil {
		lab.Must(t, cluster.Client.Delete(ctx, pod, client.GracePeriodSeconds(3600)))
		lab.Must(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	}
}

// adoptEphemeralClaims makes the pod the owner of its ephemeral volumes' claims, as their controller would.
func (s *scenario) adoptEphemeralClaims(pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			owner := metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))
			s.claim(ephemeral.VolumeClaimName(pod, &volume)).OwnerReferences = []metav1.OwnerReference{*owner}
		}
	}
}

// removeScenario deletes all that a scenario has created.
func removeScenario(t *testing.T, cluster *lab.Cluster) {
	ctx := context.WithoutCancel(t.Context())
	for _, namespace := range namespaces {
		inNamespace := client.InNamespace(namespace.Name)
		lab.Must(t, cluster.Client.DeleteAllOf(ctx, &corev1.Pod{}, inNamespace, client.GracePeriodSeconds(0)))
		lab.Must(t, cluster.Client.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, inNamespace))
	}
	lab.Must(t, cluster.Client.DeleteAllOf(ctx, &corev1.PersistentVolume{}))
	lab.Must(t, cluster.Client.DeleteAllOf(ctx, &corev1.Node{}))
}

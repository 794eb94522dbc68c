package controller

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// sizer reads the size of one gang.
type sizer struct {
	*Controller
	t       *testing.T
	cluster fixture.Cluster
	sources *dynamicfake.FakeDynamicClient
	gang    snapshot.Membership
	pods    int
}

func newSizer(t *testing.T, sources ...runtime.Object) *sizer {
	s := &sizer{t: t, cluster: fixture.New(t, "node")}
	s.sources = dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), sources...)
	s.Controller = &Controller{
		cache: s.cluster.Cache, objects: s.sources, api: daemon.API{Client: fixture.Client().Build()},
	}
	return s
}

// arrive adds a member that kube-scheduler has been refused for.
func (s *sizer) arrive(mark lab.PodOption) *corev1.Pod {
	s.pods++
	pod := fixture.Pod(fmt.Sprint("member-", s.pods), 4, mark)
	lab.Must(s.t, s.api.Client.Create(s.t.Context(), pod.DeepCopy()))
	s.cluster.Add(pod)
	s.cluster.Ask(pod, "node")
	s.gang = *gpupod.Read(pod).Gang
	return pod
}

// sizeAfter lets time pass, and reads the size if that is due.
func (s *sizer) sizeAfter(passed time.Duration, want int) {
	s.t.Helper()
	time.Sleep(passed)
	_, err := s.readSize(s.t.Context(), s.gang)
	lab.Must(s.t, err)
	if got := s.cache.Snapshot().Gangs[s.gang.ID].Size; got != want {
		s.t.Errorf("with %d pods the size is %d, want %d", s.pods, got, want)
	}
}

func rayHost(pod *corev1.Pod) {
	pod.Labels = map[string]string{names.RayClusterLabel: "ray", names.RayReplicaLabel: "replica"}
}

func TestAGangWithoutItsSourceIsCountedOnceNoMorePodsCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSizer(t)
		s.arrive(rayHost)
		s.sizeAfter(6*time.Second, 0)
		s.arrive(rayHost)
		s.sizeAfter(8*time.Second, 0)
		s.sizeAfter(2*time.Second, 2)
	})
}

func TestPodsThatKeepComingAreCountedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSizer(t)
		for range 11 {
			s.arrive(rayHost)
			s.sizeAfter(5*time.Second, 0)
		}
		s.arrive(rayHost)
		s.sizeAfter(5*time.Second, 12)
	})
}

func TestAPodGroupIsReadInTheVersionThatIsServed(t *testing.T) {
	for _, version := range []string{"v1beta1", "v1alpha3", "v1alpha2"} {
		var group unstructured.Unstructured
		lab.Must(t, group.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "scheduling.k8s.io/%s", "kind": "PodGroup",
			"metadata": {"name": "group", "namespace": "default"},
			"spec": {"schedulingPolicy": {"gang": {"minCount": 3}}}}`, version)))
		s := newSizer(t, &group)
		s.arrive(func(pod *corev1.Pod) {
			pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("group")}
		})
		s.sizeAfter(0, 3)
	}
}

func TestAJobSetThatMayNotBeReadStartsByReplicatedJob(t *testing.T) {
	s := newSizer(t)
	s.sources.PrependReactor("get", "jobsets", func(get clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(get.GetResource().GroupResource(), "set", errors.New("no role"))
	})
	pod := s.arrive(func(pod *corev1.Pod) {
		pod.Labels = map[string]string{names.JobSetLabel: "set", names.ReplicatedJobLabel: "workers"}
		job := &metav1.ObjectMeta{Name: "job"}
		owner := metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	})
	s.sizeAfter(0, 0)
	lab.Must(t, s.api.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	if id := gpupod.Read(pod).Gang.ID; !strings.Contains(string(id), "/workers/") {
		t.Errorf("the pod is in the gang %s", id)
	}
}

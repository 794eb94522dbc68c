package claims

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/notify"
)

type result = resourcev1.DeviceRequestAllocationResult

// memoryAPI has one node's devices, and allocations by the name of their claim.
type memoryAPI struct {
	mu          sync.Mutex
	devices     []resourcev1.Device
	allocations map[string][]result
	gets        int
}

func (m *memoryAPI) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gets++
	results, found := m.allocations[key.Name]
	if !found {
		return errors.New("no such claim")
	}
	allocation := &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}}
	object.(*resourcev1.ResourceClaim).Status.Allocation = allocation
	return nil
}

func (m *memoryAPI) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	slice := resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{Devices: m.devices}}
	list.(*resourcev1.ResourceSliceList).Items = []resourcev1.ResourceSlice{slice}
	return nil
}

func (m *memoryAPI) publish(device string, key resourcev1.QualifiedName, uuid string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{key: {StringValue: &uuid}}
	if key == "parentUUID" {
		attributes["uuid"] = resourcev1.DeviceAttribute{StringValue: new("MIG-" + device)}
	}
	m.devices = append(m.devices, resourcev1.Device{Name: device, Attributes: attributes})
}

func ofDriver(device string) result {
	return result{Driver: names.DRADriver, Pool: "node", Device: device}
}

func podClaiming(name string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: "node"}}
	pod.UID = types.UID(name)
	for _, claim := range claims {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{ResourceClaimName: &claim})
	}
	return pod
}

func start(t *testing.T, api *memoryAPI) (tracker *Tracker, want func(uuids ...string)) {
	tracker = NewTracker(api, "node", &notify.Signal{})
	go tracker.Run(t.Context())
	return tracker, func(uuids ...string) {
		t.Helper()
		time.Sleep(2 * lastRetry)
		if got := slices.Compact(slices.Sorted(slices.Values(tracker.GPUs()))); !slices.Equal(got, uuids) {
			t.Errorf("the claimed GPUs are %v, want %v", got, uuids)
		}
	}
}

func TestEachKindOfClaimCountsWhileAPodUsesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admin := ofDriver("gpu-3")
		admin.AdminAccess = new(true)
		api := &memoryAPI{allocations: map[string][]result{
			"named":    {ofDriver("gpu-0"), {Driver: "nic.example.com", Pool: "node", Device: "gpu-3"}},
			"template": {ofDriver("mig-1")},
			"extended": {ofDriver("gpu-2")},
			"admin":    {admin},
		}}
		api.publish("gpu-0", "uuid", "a")
		api.publish("mig-1", "parentUUID", "b")
		api.publish("gpu-2", names.DRADriver+"/uuid", "c")
		api.publish("gpu-3", "uuid", "d")
		tracker, want := start(t, api)

		pod := podClaiming("pod", "named", "admin")
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{ResourceClaimName: new("template")}, {}}
		pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "extended"}
		sharer := podClaiming("sharer", "named")
		tracker.SetPod(pod)
		tracker.SetPod(sharer)
		want("a", "b", "c")
		tracker.SetPod(pod)
		want("a", "b", "c")
		pod.Status.Phase = corev1.PodSucceeded
		tracker.SetPod(pod)
		want("a")
		tracker.RemovePod(sharer)
		want()
		if api.gets != 5 {
			t.Errorf("%d reads for five uses of claims", api.gets)
		}
	})
}

func TestAClaimIsReadAgainUntilItsDeviceIsKnownOrItsPodGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &memoryAPI{allocations: map[string][]result{"claim": {ofDriver("gpu-0")}}}
		tracker, want := start(t, api)
		lost := podClaiming("lost", "missing")
		tracker.SetPod(lost)
		tracker.SetPod(podClaiming("pod", "claim"))
		want()
		api.publish("gpu-0", "uuid", "a")
		tracker.RemovePod(lost)
		want("a")
		before := api.gets
		want("a")
		if api.gets > before {
			t.Errorf("%d more reads", api.gets-before)
		}
	})
}

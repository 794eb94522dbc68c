package standin

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	resourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/deviceplugin"
)

// admitted is a pod that holds devices, or is being given them.
type admitted struct {
	pod *corev1.Pod
	// given holds what each container has.
	given map[string]allocation
}

// allocation is a container's devices, which are of one resource, and the plugin's reply.
type allocation struct {
	resource string
	ids      []string
	reply    *pluginapi.ContainerAllocateResponse
}

// Reply returns the plugin's reply for a running pod's container, or nil.
func (k *Kubelet) Reply(pod types.UID, container string) *pluginapi.ContainerAllocateResponse {
	k.mu.Lock()
	defer k.mu.Unlock()
	if a := k.pods[pod]; a != nil {
		return a.given[container].reply
	}
	return nil
}

// Visible returns the NVIDIA_VISIBLE_DEVICES in that reply.
func (k *Kubelet) Visible(pod types.UID, container string) string {
	return k.Reply(pod, container).GetEnvs()[deviceplugin.VisibleDevices]
}

// watchPods handles one pod at a time, in the order of binding.
func (k *Kubelet) watchPods() {
	seen := sets.New[types.UID]()
	sync := func(pod *corev1.Pod) {
		var err error
		switch {
		case pod.DeletionTimestamp != nil:
			k.release(pod.UID)
			// Its claims are given up once it has ended, and a deletion in the foreground waits for them.
			hasClaims := pod.Spec.ResourceClaims != nil || pod.Status.ExtendedResourceClaimStatus != nil
			if hasClaims && pod.Status.Phase == corev1.PodRunning {
				_ = k.writeStatus(pod, corev1.PodStatus{Phase: corev1.PodFailed}) // or else it is gone
			}
			atOnce := metav1.NewPreconditionDeleteOptions(string(pod.UID))
			atOnce.GracePeriodSeconds = new(int64)
			err = k.api.CoreV1().Pods(pod.Namespace).Delete(k.life, pod.Name, *atOnce)
		case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
			k.release(pod.UID)
		case !seen.Has(pod.UID):
			seen.Insert(pod.UID)
			status := k.admit(pod)
			err = k.writeStatus(pod, status)
			if status.Phase == corev1.PodRunning {
				k.workers.Go(func() { k.runCommand(pod) })
			}
		}
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && k.life.Err() == nil {
			log.Printf("stand-in %s: pod %s: %v", k.Name, pod.Name, err)
		}
	}
	here := fields.OneTermEqualSelector("spec.nodeName", k.Name)
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(k.api.CoreV1().RESTClient(), "pods", "", here),
		ObjectType:    &corev1.Pod{},
		Handler:       daemon.Handler(sync, func(pod *corev1.Pod) { k.release(pod.UID) }),
	})
	informer.RunWithContext(k.life)
}

func (k *Kubelet) release(pod types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.pods, pod)
}

func isSidecar(c corev1.Container) bool { return c.RestartPolicy != nil }

// admit serves the pod's containers in order. Later ones reuse the devices of plain init containers.
func (k *Kubelet) admit(pod *corev1.Pod) corev1.PodStatus {
	a := &admitted{pod: pod, given: map[string]allocation{}}
	k.mu.Lock()
	k.pods[pod.UID] = a
	k.mu.Unlock()

	status := corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())}
	status.Conditions = pod.Status.Conditions
	reusable := sets.New[string]()
	var notes []string
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		isInit := i < len(pod.Spec.InitContainers)
		if !isInit {
			running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}}
			container := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, State: running}
			status.ContainerStatuses = append(status.ContainerStatuses, container)
		}
		resource, size := deviceRequest(c)
		if size == 0 || pod.Status.ExtendedResourceClaimStatus != nil { // a DRA driver serves that
			continue
		}
		ids, reply, err := k.allocate(resource, size, reusable)
		if err != nil {
			k.release(pod.UID)
			return corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError", Message: err.Error()}
		}
		if isInit && !isSidecar(c) {
			reusable.Insert(ids...)
		} else {
			reusable.Delete(ids...)
		}
		k.mu.Lock()
		a.given[c.Name] = allocation{resource, ids, reply}
		k.mu.Unlock()
		visible := reply.GetEnvs()[deviceplugin.VisibleDevices]
		notes = append(notes, fmt.Sprintf("%s: NVIDIA_VISIBLE_DEVICES=%s", c.Name, visible))
	}
	status.Message = strings.Join(notes, "; ")
	status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return status
}

func shuffled(ids sets.Set[string]) []string {
	list := ids.UnsortedList()
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func deviceRequest(c corev1.Container) (resource string, size int) {
	for name, limit := range c.Resources.Limits {
		if names.IsDeviceResource(string(name)) {
			return string(name), int(limit.Value())
		}
	}
	return "", 0
}

func (k *Kubelet) allocate(
	resource string, size int, reusable sets.Set[string],
) (ids []string, _ *pluginapi.ContainerAllocateResponse, err error) {
	available := sets.New(k.Devices(resource)...)
	k.mu.Lock()
	plugin := k.plugins[resource]
	for _, a := range k.pods {
		for _, held := range a.given {
			if held.resource == resource {
				available.Delete(held.ids...)
			}
		}
	}
	k.mu.Unlock()

	take := func(from []string) {
		for _, id := range from {
			if len(ids) < size && (available.Has(id) || reusable.Has(id)) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	take(shuffled(reusable))
	switch {
	case plugin == nil:
		return nil, nil, errors.New("no device plugin is registered")
	case available.Len() < size-len(ids):
		return nil, nil, fmt.Errorf("%d devices requested, %d available", size-len(ids), available.Len())
	case len(ids) < size && plugin.options.GetGetPreferredAllocationAvailable():
		reply, err := plugin.GetPreferredAllocation(k.life, &pluginapi.PreferredAllocationRequest{
			ContainerRequests: []*pluginapi.ContainerPreferredAllocationRequest{{
				AvailableDeviceIDs: shuffled(available.Union(reusable)), MustIncludeDeviceIDs: ids,
				AllocationSize: int32(size),
			}},
		})
		if err != nil {
			return nil, nil, err
		}
		take(reply.GetContainerResponses()[0].GetDeviceIDs())
	}
	take(shuffled(available))

	reply, err := plugin.Allocate(k.life, &pluginapi.AllocateRequest{
		ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: shuffled(sets.New(ids...))}},
	})
	if err != nil {
		return nil, nil, err
	}
	return ids, reply.GetContainerResponses()[0], nil
}

func (k *Kubelet) writeStatus(pod *corev1.Pod, status corev1.PodStatus) error {
	pods := k.api.CoreV1().Pods(pod.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		latest, err := pods.Get(k.life, pod.Name, metav1.GetOptions{})
		if err != nil || latest.UID != pod.UID {
			return err
		}
		next := *status.DeepCopy()
		next.QOSClass, next.ResourceClaimStatuses = latest.Status.QOSClass, latest.Status.ResourceClaimStatuses
		next.ExtendedResourceClaimStatus = latest.Status.ExtendedResourceClaimStatus
		next.Conditions = slices.Concat(latest.Status.Conditions, status.Conditions)
		latest.Status = next
		_, err = pods.UpdateStatus(k.life, latest, metav1.UpdateOptions{})
		return err
	})
}

type lister struct {
	resourcesapi.UnimplementedPodResourcesListerServer
	kubelet *Kubelet
}

// List shows the pod that is being admitted, and leaves out plain init containers.
func (l lister) List(
	context.Context, *resourcesapi.ListPodResourcesRequest,
) (*resourcesapi.ListPodResourcesResponse, error) {
	l.kubelet.mu.Lock()
	defer l.kubelet.mu.Unlock()
	reply := &resourcesapi.ListPodResourcesResponse{}
	for _, a := range l.kubelet.pods {
		pod := &resourcesapi.PodResources{Namespace: a.pod.Namespace, Name: a.pod.Name}
		isPlain := func(c corev1.Container) bool { return !isSidecar(c) }
		sidecars := slices.DeleteFunc(slices.Clone(a.pod.Spec.InitContainers), isPlain)
		for _, c := range append(sidecars, a.pod.Spec.Containers...) {
			container := &resourcesapi.ContainerResources{Name: c.Name}
			if held, ok := a.given[c.Name]; ok {
				container.Devices = []*resourcesapi.ContainerDevices{{ResourceName: held.resource, DeviceIds: held.ids}}
			}
			pod.Containers = append(pod.Containers, container)
		}
		reply.PodResources = append(reply.PodResources, pod)
	}
	return reply, nil
}

// Package gpupod reads from a Pod what it asks for and what it was promised.
package gpupod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/fields"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// GPUs returns the pod's effective request: the most GPUs that its containers hold at one time.
func GPUs(pod *corev1.Pod) int {
	// The API server makes the two equal. A manifest that has not passed through it may have only limits.
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[names.GPUResource]
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[names.GPUResource]
	return int(max(requests.Value(), limits.Value(), 0))
}

// Live reports whether the pod is bound and has not ended. A terminating pod still holds its GPUs.
func Live(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// Promise returns the UUIDs that the pod's annotation names. Anyone who can edit the pod can write it.
func Promise(pod *corev1.Pod) []string {
	return strings.FieldsFunc(pod.Annotations[names.GPUsAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

// PromisedSet returns the GPUs of a promise to a pod of the given size, or none if the promise is void:
// its size is wrong, or it names a GPU that is unknown or held by another pod.
func PromisedSet(t *topology.Topology, promise []string, size int, heldByOthers topology.Set) topology.Set {
	set, unknown := t.Lookup(promise)
	if len(unknown) > 0 || set.Len() != size || set&heldByOthers != 0 {
		return 0
	}
	return set
}

// Unschedulable returns the condition that kube-scheduler writes when it finds no node, if the pod has it.
func Unschedulable(pod *corev1.Pod) (corev1.PodCondition, bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition, true
		}
	}
	return corev1.PodCondition{}, false
}

// NotEnded selects the pods that are pending or running.
var NotEnded = fields.AndSelectors(
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)),
)

// Protected reports whether the pod asks not to be evicted.
func Protected(pod *corev1.Pod) bool {
	value, marked := pod.Annotations[names.DoNotDisruptAnnotation]
	return marked && value != "false"
}

// IsPlugin reports whether the pod is labelled as the plugin's. It counts only if a GPUTopology names it too.
func IsPlugin(pod *corev1.Pod) bool {
	return pod.Labels[names.AppLabel] == names.Project && pod.Labels[names.ComponentLabel] == names.PluginComponent
}

// Running reports whether all of the pod's containers run.
func Running(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running == nil })
}

// Requests returns the pod's requests, with the one place for a pod that it takes up.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// Subtract takes requests off what is available.
func Subtract(available, requests corev1.ResourceList) {
	for name, request := range requests {
		left := available[name].DeepCopy()
		left.Sub(request)
		available[name] = left
	}
}

// UsesDevices reports whether the pod asks for GPUs in any form: whole, or as slices or replicas under any name.
func UsesDevices(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		for name, limit := range c.Resources.Limits {
			if names.IsDeviceResource(string(name)) && limit.Sign() > 0 {
				return true
			}
		}
		return false
	})
}

// HostPorts lists the ports that the pod takes on its node.
func HostPorts(pod *corev1.Pod) (ports []int32) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port.HostPort)
			}
		}
	}
	return ports
}

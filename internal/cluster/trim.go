package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// TrimPod keeps what [State] and the extender read of a cached pod. The extender caches every pod of the cluster.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: trimMeta(pod.ObjectMeta, names.GPUsAnnotation, names.PolicyAnnotation, names.RDMAAnnotation, names.DoNotDisruptAnnotation)}
	trimmed.DeletionTimestamp = pod.DeletionTimestamp
	trimmed.Spec.NodeName, trimmed.Spec.Priority = pod.Spec.NodeName, pod.Spec.Priority
	trimmed.Spec.InitContainers = trimContainers(pod.Spec.InitContainers)
	trimmed.Spec.Containers = trimContainers(pod.Spec.Containers)
	trimmed.Status.Phase, trimmed.Status.NominatedNodeName = pod.Status.Phase, pod.Status.NominatedNodeName
	if gpupod.IsPlugin(pod) {
		trimmed.Labels, trimmed.Status.ContainerStatuses = pod.Labels, pod.Status.ContainerStatuses
	} else if group := gpupod.GroupName(pod); group != "" {
		trimmed.Labels = map[string]string{names.GroupLabel: group}
	}
	if condition, ok := gpupod.Unschedulable(pod); ok {
		trimmed.Status.Conditions = []corev1.PodCondition{condition}
	}
	return trimmed
}

// loneContainers holds, by size, what is left of most pods' containers, so that such pods can share it.
var loneContainers = func() (all [topology.MaxGPUs + 1][]corev1.Container) {
	for gpus := range all {
		all[gpus] = []corev1.Container{asking(*resource.NewQuantity(int64(gpus), resource.DecimalSI), nil)}
	}
	return all
}()

func asking(gpus resource.Quantity, restart *corev1.ContainerRestartPolicy) corev1.Container {
	return corev1.Container{RestartPolicy: restart, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{names.GPUResource: gpus}}}
}

func trimContainers(containers []corev1.Container) (trimmed []corev1.Container) {
	var size int64
	for _, c := range containers {
		if gpus, ok := c.Resources.Limits[names.GPUResource]; ok {
			trimmed, size = append(trimmed, asking(gpus, c.RestartPolicy)), gpus.Value()
		}
	}
	if len(trimmed) == 1 && trimmed[0].RestartPolicy == nil && size >= 0 && size <= topology.MaxGPUs {
		return loneContainers[size]
	}
	return trimmed
}

// TrimNode keeps what [State] reads of a cached node.
func TrimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: trimMeta(node.ObjectMeta, names.PluginAnnotations...)}
	trimmed.Labels = node.Labels
	trimmed.Spec.Taints = node.Spec.Taints
	trimmed.Spec.Unschedulable = node.Spec.Unschedulable
	trimmed.Status.Allocatable = node.Status.Allocatable
	trimmed.Status.Capacity = corev1.ResourceList{names.GPUResource: node.Status.Capacity[names.GPUResource]}
	return trimmed
}

func trimMeta(meta metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	trimmed := metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
	for _, key := range annotations {
		if value, ok := meta.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&trimmed, key, value)
		}
	}
	return trimmed
}

package gpupod

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Request returns what the pod itself says about its placement. If an annotation is not valid, the
// error says so, and the rest of the request is filled in.
func Request(pod *corev1.Pod, defaultPolicy names.Policy) (placement.Request, error) {
	request := placement.Request{GPUs: GPUs(pod), Priority: schedulinghelper.PodPriority(pod), DefaultPolicy: defaultPolicy, Pinned: pinnedByKueue(pod), Group: Group(pod)}
	request.Alone = request.Group != "" && alone(pod)
	for _, step := range Steps(pod) {
		request.Containers = append(request.Containers, placement.Container{GPUs: step.GPUs, PassesOn: step.Kind == InitContainer})
	}
	var err error
	if text := pod.Annotations[names.PolicyAnnotation]; text != "" {
		if request.Policy, err = names.ParsePolicy(text); err != nil {
			return request, fmt.Errorf("annotation %s: %w", names.PolicyAnnotation, err)
		}
	}
	if request.RDMA, err = names.ParseRDMA(pod.Annotations[names.RDMAAnnotation]); err != nil {
		return request, fmt.Errorf("annotation %s: %w", names.RDMAAnnotation, err)
	}
	return request, nil
}

// MaxWait returns the pod's limit on waiting, or else the cluster's.
func MaxWait(pod *corev1.Pod, clusterDefault names.MaxWait) (names.MaxWait, error) {
	maxWait, err := names.ParseMaxWait(pod.Annotations[names.MaxWaitAnnotation])
	if err != nil {
		return maxWait, fmt.Errorf("annotation %s: %w", names.MaxWaitAnnotation, err)
	}
	if !maxWait.IsSet {
		return clusterDefault, nil
	}
	return maxWait, nil
}

// pinnedByKueue recognises Kueue's topology-aware scheduling, which gives a pod a host name selector.
func pinnedByKueue(pod *corev1.Pod) bool {
	if pod.Spec.NodeSelector[corev1.LabelHostname] == "" {
		return false
	}
	for _, keys := range []map[string]string{pod.Labels, pod.Annotations} {
		for key := range keys {
			if strings.HasPrefix(key, names.KueuePrefix) {
				return true
			}
		}
	}
	return false
}

package cache

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/dra"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// trimmed keeps of a pod what [gpupod.ReadWithRequest] needs, for reading it again when its claims change.
func trimmed(object *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{ObjectMeta: object.ObjectMeta, Spec: object.Spec, Status: object.Status}
	kept.ManagedFields = slices.DeleteFunc(slices.Clone(kept.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
		return !gpupod.Manages(e, "nodeName")
	})
	for _, containers := range []*[]corev1.Container{&kept.Spec.InitContainers, &kept.Spec.Containers} {
		*containers = slices.Clone(*containers)
		for i, c := range *containers {
			(*containers)[i] = corev1.Container{
				Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy,
			}
		}
	}
	status := &kept.Status
	for _, statuses := range []*[]corev1.ContainerStatus{&status.InitContainerStatuses, &status.ContainerStatuses} {
		*statuses = slices.Clone(*statuses)
		for i, s := range *statuses {
			(*statuses)[i] = corev1.ContainerStatus{
				Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources,
			}
		}
	}
	return kept
}

// resolve returns the pod with what its claims ask for now.
func (c *Cache) resolve(p *Pod) *Pod {
	need, resolved := c.dra.Resolve(p.devices), *p
	resolved.pod, resolved.unseen = withClaims(p, need), need.Unseen
	if resolved.pod.Movable && p.object != nil {
		resolved.job = gpupod.Job(p.object)
	}
	return &resolved
}

func withClaims(p *Pod, need dra.ResolvedClaims) *snapshot.Pod {
	if p.object == nil && need.GPUs == p.pod.GPUs && need.Allocated.Node == "" {
		return p.pod
	}
	pod := new(*p.pod)
	if p.object != nil {
		pod = gpupod.ReadWithRequest(p.object, need.GPURequest)
	}
	// Its replacement would come while it ends, and take the claim over with the same GPUs.
	if need.Named && pod.Owner != "" {
		pod.ProtectedUntil = gpupod.ForGood()
	}
	pod.UnmanagedClaims = need.UnmanagedClaims
	if need.Why != "" {
		pod.Shape += snapshot.ShapeID(fmt.Sprint(need.UnmanagedClaims))
	}
	// A stand-in on the node has the GPUs that are allocated already.
	pod.GPUs, pod.Allocated, pod.Requests = need.GPUs, need.Allocated, maps.Clone(pod.Requests)
	pod.Requests[names.GPUResource] = int64(need.GPUs - need.Allocated.Count)
	if need.Allocated.Node != "" {
		pod.Shape += snapshot.ShapeID(pod.ID)
	}
	return pod
}

// Read is [gpupod.Read] with the pod's claims. If one of them is not known, it also returns [dra.ErrBehind].
func (c *Cache) Read(object *corev1.Pod) (*snapshot.Pod, error) {
	pod, need := c.ReadClaims(object)
	if need.Unseen {
		return pod, dra.ErrBehind
	}
	return pod, nil
}

// ReadClaims returns a pod, and what its claims come to.
func (c *Cache) ReadClaims(object *corev1.Pod) (*snapshot.Pod, dra.ResolvedClaims) {
	if c.dra == nil {
		return gpupod.Read(object), dra.ResolvedClaims{}
	}
	p := PodOf(object)
	if p.devices == nil {
		return p.pod, dra.ResolvedClaims{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	need := c.dra.Resolve(p.devices)
	return withClaims(p, need), need
}

// AsRecorded reads a pod for someone who cannot read its claims. It takes their size from what the extender has
// written to the pod, if anything.
func AsRecorded(object *corev1.Pod) *Pod {
	p := PodOf(object)
	if p.object == nil {
		return p
	}
	if gpus := cmp.Or(len(p.promise), p.record().Claimed); gpus > 0 {
		p.pod = gpupod.ReadWithRequest(object, gpupod.GPURequest{GPUs: gpus})
	}
	return p
}

// Read returns what placement knows of it.
func (p *Pod) Read() *snapshot.Pod { return p.pod }

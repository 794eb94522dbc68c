package dra

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// Pod is what a pod's own object says of its devices.
type Pod struct {
	id snapshot.PodID
	standing
	// gpus is its request for [names.GPUResource]. aliases has that for each resource that may be a class of GPUs.
	gpus    request
	aliases map[corev1.ResourceName]request
	claims  []types.NamespacedName
	// unnamed is true until all claims from its templates have been made. byName is true if it names any itself.
	unnamed, byName bool
	// extendedClaim is the claim that its status names for its extended resources, if any.
	extendedClaim string
}

// standing is what matters of a pod to the other users of its claims.
type standing struct {
	node string
	// evicted is true while it terminates because it was evicted or preempted.
	evicted bool
}

// request is a pod's for one extended resource.
type request struct {
	// most is the most that its containers hold at one time. sum adds up all of them.
	most, sum int
}

func requestOf(object *corev1.Pod, name corev1.ResourceName, most int) request {
	sum := 0
	for _, container := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		limit := container.Resources.Limits[name]
		sum += int(limit.Value())
	}
	return request{most: most, sum: max(sum, most)}
}

// PodOf returns nil for a pod that can have no claim for GPUs.
func PodOf(object *corev1.Pod) *Pod {
	p := &Pod{id: snapshot.PodID(object.UID)}
	p.node = object.Spec.NodeName
	isTarget := gpupod.Condition(object, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	p.evicted = isTarget && object.DeletionTimestamp != nil
	if gpus := gpupod.GPUs(object); gpus > 0 {
		p.gpus = requestOf(object, names.GPUResource, gpus)
	}
	for name, amount := range resourcehelper.PodLimits(object, resourcehelper.PodResourcesOptions{}) {
		if mayBeClass(name) && amount.Sign() > 0 {
			if p.aliases == nil {
				p.aliases = map[corev1.ResourceName]request{}
			}
			p.aliases[name] = requestOf(object, name, int(amount.Value()))
		}
	}
	if status := object.Status.ExtendedResourceClaimStatus; status != nil {
		p.extendedClaim = status.ResourceClaimName
	}
	for _, entry := range object.Spec.ResourceClaims {
		name, fromTemplate, err := resourceclaim.Name(object, &entry)
		if p.unnamed = p.unnamed || err != nil; name != nil {
			p.byName = p.byName || !fromTemplate
			key := types.NamespacedName{Namespace: object.Namespace, Name: *name}
			if !slices.Contains(p.claims, key) {
				p.claims = append(p.claims, key)
			}
		}
	}
	if p.gpus.most == 0 && !p.HasClaims() {
		return nil
	}
	return p
}

// mayBeClass is as the chart's webhook has it.
func mayBeClass(resource corev1.ResourceName) bool {
	name := string(resource)
	return strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix) ||
		strings.HasPrefix(name, names.ResourcePrefix) && name != names.GPUResource
}

// HasClaims reports whether the pod may ask for devices in another way than by [names.GPUResource].
func (p *Pod) HasClaims() bool { return p != nil && (p.unnamed || p.claims != nil || p.aliases != nil) }

// AliasTakesGPUs reports whether one of the pod's other extended resources stands for devices of the driver.
func (s *State) AliasTakesGPUs(p *Pod) bool {
	for resource := range p.aliases {
		if name := s.classes.serving(resource); name != "" && !s.classes.ofOthers(name) {
			return true
		}
	}
	return false
}

// LacksClaimStatus reports whether kube-scheduler has made a claim for the pod's extended resources that the pod's
// status does not name. The kubelet would then start the pod without those devices.
func (s *State) LacksClaimStatus(id snapshot.PodID) bool {
	p := s.pods[id]
	isNamed := func(claim *claimParts) bool { return claim.Name == p.extendedClaim }
	return p != nil && len(s.made[id]) > 0 && !slices.ContainsFunc(s.made[id], isNamed)
}

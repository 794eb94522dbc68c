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
	id   snapshot.PodID
	node string
	// gpus is its request for [names.GPUResource]. aliases has that for each resource that may be a class of GPUs.
	gpus    int
	aliases map[corev1.ResourceName]int
	claims  []types.NamespacedName
	// unnamed is true until all claims from its templates have been made. byName is true if it names any itself.
	unnamed, byName bool
	// extendedClaim is the claim that its status names for its extended resources, if any.
	extendedClaim string
}

// PodOf returns nil for a pod that can have no claim for GPUs.
func PodOf(object *corev1.Pod) *Pod {
	p := &Pod{id: snapshot.PodID(object.UID), node: object.Spec.NodeName, gpus: gpupod.GPUs(object)}
	for name, amount := range resourcehelper.PodLimits(object, resourcehelper.PodResourcesOptions{}) {
		if mayBeClass(name) && amount.Sign() > 0 {
			if p.aliases == nil {
				p.aliases = map[corev1.ResourceName]int{}
			}
			p.aliases[name] = int(amount.Value())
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
	if p.gpus == 0 && !p.HasClaims() {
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

// SetPod adds or replaces a pod that has not ended.
func (s *State) SetPod(p *Pod) {
	if old := s.pods[p.id]; old == nil || !slices.Equal(old.claims, p.claims) {
		s.RemovePod(p.id)
		s.setUser(p, true)
	}
	s.pods[p.id], s.stalePods[p.id] = p, true
}

// RemovePod forgets a pod.
func (s *State) RemovePod(id snapshot.PodID) {
	if p := s.pods[id]; p != nil {
		s.setUser(p, false)
		delete(s.pods, id)
	}
}

func (s *State) setUser(p *Pod, uses bool) {
	for _, claim := range s.made[p.id] {
		s.change(claim, func() {})
	}
	for _, key := range p.claims {
		if s.users[key] == nil {
			s.users[key] = map[snapshot.PodID]bool{}
		}
		if delete(s.users[key], p.id); s.claims[key] != nil && len(s.users[key]) < 2 { // or else it stays shared
			s.change(s.claims[key], func() {})
		}
		if uses {
			s.users[key][p.id] = true
		} else if len(s.users[key]) == 0 {
			delete(s.users, key)
		}
	}
}

package dra

import (
	"encoding/json"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Claim is what is kept of a ResourceClaim.
type Claim struct {
	metav1.PartialObjectMetadata
	spec resourcev1.DeviceClaim
	// owner is the pod that it was made for, if any. extended is true if kube-scheduler made it.
	owner    snapshot.PodID
	extended bool
	// consumers are the pods that it is reserved for, and reservedFor is the last of them. A consumer of another
	// kind, such as a group of pods, has the empty ID.
	consumers   []snapshot.PodID
	reservedFor snapshot.PodID
	// deallocates is true if Kubernetes takes its allocation back after its last consumer. That is so for any
	// allocation that a scheduler has made.
	deallocates bool

	// count is how many devices it names a number for. Either demand is set, or obstacle says why it is not plain.
	count    int
	demand   snapshot.DeviceSelector
	obstacle string

	allocated bool
	allocation
	// exclusive are the devices of any driver that it has to itself.
	exclusive []structured.DeviceID
}

// allocation is the driver's part of one, less any admin access, which takes nothing from others.
type allocation struct {
	node    string
	devices []string
	// foreign is true if it also has other devices.
	foreign bool
}

// ClaimOf reads a ResourceClaim.
func ClaimOf(object *resourcev1.ResourceClaim) *Claim {
	c := &Claim{spec: object.Spec.Devices, allocated: object.Status.Allocation != nil}
	c.ObjectMeta = metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion,
		CreationTimestamp: object.CreationTimestamp, DeletionTimestamp: object.DeletionTimestamp,
	}
	c.spec.Config = nil
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == "Pod" {
		c.owner = snapshot.PodID(owner.UID)
		c.extended = object.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
	}
	for _, consumer := range object.Status.ReservedFor {
		c.reservedFor = ""
		if consumer.APIGroup == "" && consumer.Resource == "pods" {
			c.reservedFor = snapshot.PodID(consumer.UID)
		}
		c.consumers = append(c.consumers, c.reservedFor)
	}
	c.deallocates = slices.Contains(object.Finalizers, resourcev1.Finalizer)
	c.readRequests()
	if !c.allocated {
		return c
	}
	c.exclusive = exclusiveDevices(object.Status.Allocation)
	for _, result := range object.Status.Allocation.Devices.Results {
		if result.Driver != names.DRADriver || isTrue(result.AdminAccess) {
			c.foreign = true
			continue
		}
		c.node, c.devices = result.Pool, append(c.devices, result.Device)
	}
	return c
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

// demand is the content of a [snapshot.DeviceSelector].
type demand struct {
	Class       string                          `json:"class"`
	Selectors   []resourcev1.DeviceSelector     `json:"selectors,omitempty"`
	Tolerations []resourcev1.DeviceToleration   `json:"tolerations,omitempty"`
	Match       []resourcev1.FullyQualifiedName `json:"match,omitempty"`
}

func (d demand) encode() snapshot.DeviceSelector {
	text, _ := json.Marshal(d) // it has no value that JSON lacks
	return snapshot.DeviceSelector(text)
}

func decode(encoded snapshot.DeviceSelector) (d demand) {
	_ = json.Unmarshal([]byte(encoded), &d) // it is one that encode made
	return d
}

func (c *Claim) readRequests() {
	var match []resourcev1.FullyQualifiedName
	for _, constraint := range c.spec.Constraints {
		forAll := len(constraint.Requests) == 0 || len(constraint.Requests) == len(c.spec.Requests)
		if constraint.MatchAttribute == nil || !forAll {
			c.obstacle = "it has a constraint other than a matchAttribute for all its requests"
			continue
		}
		match = append(match, *constraint.MatchAttribute)
	}
	for i, request := range c.spec.Requests {
		switch exactly := request.Exactly; {
		case exactly == nil:
			c.obstacle = "it lists alternatives"
		case isTrue(exactly.AdminAccess):
			c.obstacle = "it is for admin access"
		case exactly.AllocationMode == resourcev1.DeviceAllocationModeAll:
			c.obstacle = "it asks for all devices"
		case exactly.Capacity != nil || exactly.DerivedAttributes != nil:
			c.obstacle = "it asks for capacity or derived attributes"
		default:
			asked := demand{exactly.DeviceClassName, exactly.Selectors, exactly.Tolerations, match}.encode()
			if i > 0 && asked != c.demand && c.obstacle == "" {
				c.obstacle = "its requests differ in class, selectors or tolerations"
			}
			c.demand, c.count = asked, c.count+int(min(max(exactly.Count, 1), topology.MaxGPUs+1))
		}
	}
}

// classesOf lists those that a claim's requests name, also as alternatives.
func classesOf(spec resourcev1.DeviceClaim) (named []string) {
	for _, request := range spec.Requests {
		if request.Exactly != nil {
			named = append(named, request.Exactly.DeviceClassName)
		}
		for _, alternative := range request.FirstAvailable {
			named = append(named, alternative.DeviceClassName)
		}
	}
	return slices.Compact(named)
}

// gpuRange returns the fewest and the most whole GPUs that the claim could take for containers to work on.
func (c *Claim) gpuRange(all classes) (least, most int) {
	for _, request := range c.spec.Requests {
		options := request.FirstAvailable
		if exactly := request.Exactly; exactly != nil && !isTrue(exactly.AdminAccess) {
			options = []resourcev1.DeviceSubRequest{{
				DeviceClassName: exactly.DeviceClassName, AllocationMode: exactly.AllocationMode, Count: exactly.Count,
			}}
		}
		var counts []int
		for _, option := range options {
			count := int(min(max(option.Count, 1), topology.MaxGPUs))
			switch {
			case !all.withGPUs(option.DeviceClassName):
				counts = append(counts, 0)
			case option.AllocationMode == resourcev1.DeviceAllocationModeAll:
				counts = append(counts, 1, topology.MaxGPUs)
			case !all.ofGPUs(option.DeviceClassName): // parts of GPUs would do
				counts = append(counts, 0, count)
			default:
				counts = append(counts, count)
			}
		}
		if counts != nil {
			least += slices.Min(counts)
			most += slices.Max(counts)
		}
	}
	return least, most
}

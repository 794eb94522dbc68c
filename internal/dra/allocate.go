package dra

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// searchTime is far more than any plain claim takes.
const searchTime = time.Second

var errUnsatisfied = errors.New("they do not satisfy the claim's selectors and constraints")

// features are all that a pool of the driver can need. An allocator passes over what it has no feature for.
var features = structured.Features{
	DeviceTaints: true, PartitionableDevices: true, ConsumableCapacity: true, DeviceBindingAndStatus: true,
	ListTypeAttributes: true, CompatibilityGroups: true, OptionalNodeOperations: true,
}

// claim returns one for so many GPUs.
func (d demand) claim(count int) resourcev1.DeviceClaim {
	spec := resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
		Name: "gpus",
		Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: d.Class, Selectors: d.Selectors, Tolerations: d.Tolerations,
			AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(count),
		},
	}}}
	for _, attribute := range d.Match {
		spec.Constraints = append(spec.Constraints, resourcev1.DeviceConstraint{MatchAttribute: &attribute})
	}
	return spec
}

// allocate runs kube-scheduler's own allocator on a node that has only these GPUs.
func (n *Node) allocate(
	claim resourcev1.DeviceClaim, gpus topology.Set,
) ([]resourcev1.DeviceRequestAllocationResult, error) {
	// The others are left out. As allocated ones, they would use up the counters that they share with these.
	spec := resourcev1.ResourceSliceSpec{
		Driver: names.DRADriver, NodeName: &n.name, Pool: resourcev1.ResourcePool{Name: n.name, ResourceSliceCount: 1},
	}
	for _, d := range n.pool.devices {
		if d.whole && n.gpus[d.Name]&gpus != 0 {
			only := *d.Device
			only.Taints, only.ConsumesCounters = n.taints[d.Name], nil
			spec.Devices = append(spec.Devices, only)
		}
	}
	claims := []*resourcev1.ResourceClaim{{Spec: resourcev1.ResourceClaimSpec{Devices: claim}}}

	ctx, cancel := context.WithTimeout(context.Background(), searchTime)
	defer cancel()
	nothing := structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID]()}
	published := []*resourcev1.ResourceSlice{{Spec: spec}}
	allocator, err := structured.NewAllocator(ctx, features, nothing, n.classes, published, programs)
	if err != nil {
		return nil, err
	}
	results, err := allocator.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}}, claims)
	if err != nil || len(results) == 0 {
		return nil, cmp.Or(err, errUnsatisfied)
	}
	return results[0].Devices.Results, nil
}

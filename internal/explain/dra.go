package explain

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/gpu-islands/gpu-islands/internal/dra"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// readDRA reads the claims, and the devices of the named node or of all.
func (c *Cluster) readDRA(ctx context.Context, node string) error {
	published := dra.DriversSlices
	if c.Published = map[string]int{}; node != "" {
		published = fields.AndSelectors(published, fields.OneTermEqualSelector("spec.nodeName", node))
	}
	if err := eachPage(ctx, c.api, published, func(page *resourcev1.ResourceSliceList) {
		for _, slice := range page.Items {
			c.cache.SetSlice(&slice)
			c.Published[slice.Spec.Pool.Name] += len(slice.Spec.Devices)
		}
	}); err != nil {
		return ReadError("ResourceSlices", err)
	}
	if err := eachPage(ctx, c.api, fields.Everything(), func(page *resourcev1.DeviceClassList) {
		for _, class := range page.Items {
			c.cache.SetClass(&class)
			name := class.Spec.ExtendedResourceName
			c.ServesResource = c.ServesResource || name != nil && *name == names.GPUResource
		}
	}); err != nil {
		return ReadError("DeviceClasses", err)
	}
	if err := eachPage(ctx, c.api, fields.Everything(), func(page *resourcev1.ResourceClaimList) {
		for _, claim := range page.Items {
			c.cache.SetResourceClaim(dra.ClaimOf(&claim))
		}
	}); err != nil {
		return ReadError("ResourceClaims", err)
	}
	rules, err := dra.ListRules(ctx, c.api)
	if err != nil {
		return ReadError("device taints", err)
	}
	if rules != nil {
		for _, rule := range rules.Items {
			c.cache.SetRule(&rule)
		}
	}
	return nil
}

// asksAlone counts the GPUs of a pod's claims that are left alone. All devices are those of the largest node.
func (c *Cluster) asksAlone(need dra.ResolvedClaims) int {
	if need.UnmanagedClaims.GPUs < topology.MaxGPUs {
		return need.UnmanagedClaims.GPUs
	}
	most := 1
	for _, n := range c.Nodes {
		if n.DRA {
			most = max(most, n.Capacity)
		}
	}
	return most
}

// refusalsOfUnmanaged lists the driver's nodes that the extender keeps such a pod off.
func (c *Cluster) refusalsOfUnmanaged(pod *snapshot.Pod) []Verdict {
	refusals := []Verdict{}
	for _, n := range c.Nodes {
		if verdict := placement.VerdictForUnmanaged(c.Snapshot, pod, n); c.Published[n.Name] > 0 && !verdict.Fits() {
			refusals = append(refusals, Verdict{Name: n.Name, Reason: verdict.Reason, Set: SetOf(nil, 0)})
		}
	}
	return refusals
}

// addDriver adds what a DRA driver says of the GPUs, where the plugin finds nothing wrong with them.
func (n *Node) addDriver(from *snapshot.Node) {
	n.DRA, n.Observed = true, false
	for i := range n.GPUs {
		switch gpu := &n.GPUs[i]; {
		case from.Healthy.Has(i), gpu.Reason != "":
		case from.Shared.Has(i):
			gpu.State = Shared
		case from.Tainted.Has(i):
			gpu.State, gpu.Reason = Unhealthy, "it has a device taint"
		default:
			gpu.State, gpu.Reason = Unhealthy, "the DRA driver publishes no GPU with its UUID"
		}
	}
}

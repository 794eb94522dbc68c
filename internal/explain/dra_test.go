package explain

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestPodsWithClaims(t *testing.T) {
	node := fixture.Node("a")
	delete(node.Status.Capacity, names.GPUResource)
	delete(node.Status.Allocatable, names.GPUResource)
	report := fixture.Topology(t, "a", "two-islands")
	report.Status.Phase = v1alpha1.PhaseObserving
	s := newServer(t, node, report, lab.GPUClass(), lab.Slice(names.DRADriver, "a", lab.Devices("a", 8)))
	claimer := func(name string, claim *resourcev1.ResourceClaim) *corev1.Pod {
		pod := waiting(name, 0, lab.Claiming(name))
		s.add(pod)
		if claim != nil {
			claim.UID = types.UID(name)
			s.add(claim)
		}
		return pod
	}
	allocated := lab.Claim("allocated", 1)
	allocated.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
		Results: []resourcev1.DeviceRequestAllocationResult{
			{Request: "gpus", Driver: names.DRADriver, Pool: "a", Device: lab.DeviceName(0, 8)},
		},
	}}
	s.add(allocated)
	placed := claimer("placed", lab.Claim("placed", 4))
	unmanaged := claimer("unmanaged", lab.Claim("unmanaged", 2, lab.AsAlternative))
	early := claimer("early", nil)
	contains(t, s.explain(placed).Summary, "an admin can have them placed with the chart's dra.enabled")

	s.set("dra", "true")
	c := s.read()
	equal(t, "the devices", c.Published, map[string]int{"a": 8})
	equal(t, "the class serves the resource", c.ServesResource, true)
	begins(t, verdicts(c.Explain(placed)), "a linked [4 5 6 7]")
	contains(t, c.Explain(early).Summary, "One of its ResourceClaims does not exist yet")
	e := c.Explain(unmanaged)
	contains(t, e.Summary, "kube-scheduler chooses its GPUs without regard to NVLink, since ")
	equal(t, "its GPUs", e.Requested, 2)
	shown := c.Overview().Nodes[0]
	equal(t, "a driver serves the node", shown.DRA && !shown.Observed, true)
	equal(t, "the holder of GPU 0", shown.GPUs[0].Pod, "default/claim/allocated")
}

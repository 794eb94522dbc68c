package extender

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// withoutGPUs returns a Node that counts none.
func withoutGPUs(name string) *corev1.Node {
	node := fixture.Node(name)
	delete(node.Status.Allocatable, names.GPUResource)
	delete(node.Status.Capacity, names.GPUResource)
	return node
}

func TestWhichMembersOfAGangMayGoWhereNoGPUIsCounted(t *testing.T) {
	for name, c := range map[string]struct {
		option     lab.PodOption
		followsDRA bool
		want       []string
	}{
		"any member":          {lab.WithPolicy(names.Auto), false, []string{"uncounted"}},
		"one that requires":   {lab.WithPolicy(names.Require), false, nil},
		"one within a domain": {lab.Annotated(names.GroupWithinAnnotation, names.WithinDomain), false, nil},
		"with DRA on":         {lab.WithPolicy(names.Auto), true, nil},
	} {
		config := fixture.Config
		config.DRA = c.followsDRA
		r := rigOn(fixture.Cluster{Cache: cache.New(config)})
		r.AddNode(withoutGPUs("uncounted"), nil)
		r.AddNode(fixture.Node("counted"), nil)
		got := filter(t, r, fixture.Pod("member", 2, lab.InGang("gang", 2), c.option), "counted", "uncounted")
		if !slices.Equal(*got.NodeNames, c.want) {
			t.Errorf("%s: got %+v, want the nodes %v", name, got, c.want)
		}
	}
}

// The node may be one whose device plugin kube-scheduler has heard of before the extender.
func TestAMemberIsBoundToAnUncountedNodeOnlyWithAClaim(t *testing.T) {
	r := newRig(t)
	r.AddNode(withoutGPUs("node"), nil)
	pod := fixture.Pod("member", 2, lab.InGang("gang", 2))
	api := r.Extender.api.Client
	lab.Must(t, api.Create(t.Context(), pod))
	filter(t, r, pod, "node")
	if refusal := bind(t, r, pod); !strings.Contains(refusal, "all pods of its gang") {
		t.Fatalf("without a claim, the refusal is %q", refusal)
	}
	pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "made"}
	lab.Must(t, api.Status().Update(t.Context(), pod))
	if refusal := bind(t, r, pod); refusal != "" || len(r.api.written) != 1 {
		t.Errorf("with a claim, the refusal is %q, after %d bindings", refusal, len(r.api.written))
	}
}

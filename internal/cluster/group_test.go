package cluster

import (
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

func TestWhichGroupAPodIsIn(t *testing.T) {
	type keys = map[string]string
	rdma, indexed := keys{names.RDMAAnnotation: "any"}, keys{names.RDMAAnnotation: "any", batchv1.JobCompletionIndexAnnotation: "0"}
	for _, test := range []struct {
		labels, annotations keys
		want                placement.GroupID
	}{
		{keys{names.GroupLabel: "a"}, nil, "ns/a"},
		{keys{names.GroupLabel: "a", names.JobSetLabel: "b"}, rdma, "ns/a"},
		{keys{names.JobSetLabel: "b"}, nil, ""},
		{keys{names.JobSetLabel: "b", batchv1.ControllerUidLabel: "c"}, indexed, "ns/jobset:b"},
		{keys{batchv1.ControllerUidLabel: "c"}, indexed, "ns/job:c"},
		{keys{batchv1.ControllerUidLabel: "c"}, rdma, ""},
		{keys{names.LeaderWorkerGroupLabel: "d"}, rdma, "ns/leaderworkerset:d"},
	} {
		pod := newPod("a", 1)
		pod.Labels, pod.Annotations = test.labels, test.annotations
		if got, cached := gpupod.Group(pod), gpupod.Group(TrimPod(pod)); got != test.want || cached != test.want {
			t.Errorf("%+v: got %q, and %q in the cache", test, got, cached)
		}
	}
}

func TestABindInFlightDrawsItsGroup(t *testing.T) {
	s, nodes := NewState(), []string{"a1", "a2", "b1", "c1"}
	for _, name := range nodes {
		node, report := newNode(), newReport(t)
		node.Name, report.Name, node.Labels = name, name, map[string]string{"leaf": name[:1], names.CliqueLabel: "00000000-0000-0000-0000-000000000000.0"}
		switch name {
		case "b1":
			node.Labels[names.CliqueLabel] = "rack.1"
		case "c1":
			report.Status.NVLinkDomain = "rack.1"
		}
		s.SetNode(node)
		s.SetTopology(report)
	}
	s.SetLevels([]string{"leaf"})
	member := func(name, node string) (*corev1.Pod, placement.Request) {
		pod := newPod(name, 8)
		pod.Labels, pod.Spec.NodeName = map[string]string{names.GroupLabel: "g"}, node
		request, _ := gpupod.Request(pod, names.Prefer)
		return pod, request
	}
	first, request := member("first", "")
	second, _ := member("second", "")
	wantNearest := func(want string) {
		t.Helper()
		group := s.group(request.Group, second.UID)
		var got []string
		for _, name := range nodes {
			if group.Distance(name, s.site(name)) < 3 {
				got = append(got, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%v are near, want %q", got, want)
		}
	}
	s.SetPod(first)
	if waiting := s.group(request.Group, second.UID).Waiting; waiting != 2 {
		t.Errorf("%d wait", waiting)
	}

	// Both were scored as the first.
	grant, err := s.Reserve(first, "a1", request, Offer{Nodes: nodes})
	if err != nil {
		t.Fatal(err)
	}
	wantNearest("a1 a2")
	if _, err := s.Reserve(second, "b1", request, Offer{Nodes: nodes}); err == nil || !strings.Contains(err.Error(), "nearer") {
		t.Errorf("a stale choice of another leaf gave %v", err)
	}
	for _, offer := range []Offer{{Nodes: nodes, GroupNodes: 1}, {Nodes: []string{"a1", "b1"}}} {
		if _, err := s.Reserve(second, "b1", request, offer); err != nil {
			t.Errorf("%+v: %v", offer, err)
		}
	}
	s.Cancel(grant)
	wantNearest("")

	first, _ = member("first", "b1")
	s.SetPod(TrimPod(first))
	wantNearest("b1 c1")
	first.DeletionTimestamp = new(metav1.Now())
	s.SetPod(TrimPod(first))
	if wantNearest(""); len(s.groups.members)+len(s.groups.incomplete)+len(s.groups.of) > 0 {
		t.Errorf("left over: %+v", s.groups)
	}
}

func TestWhereTheFirstMemberGoes(t *testing.T) {
	s, nodes := NewState(), []string{"a1", "a2", "a3", "a4", "b1", "b2"}
	s.SetLevels([]string{"leaf"})
	for _, name := range nodes {
		node, report := newNode(), newReport(t)
		node.Name, report.Name, node.Labels = name, name, map[string]string{"leaf": name[:1]}
		s.SetNode(node)
		s.SetTopology(report)
	}
	add := func(name, node string, gpus int64) *corev1.Pod {
		pod := newPod(name, gpus)
		pod.Labels, pod.Spec.NodeName = map[string]string{names.GroupLabel: name[:1]}, node
		s.SetPod(pod)
		return pod
	}
	best := func(pod *corev1.Pod) (node string, room int) {
		request, _ := gpupod.Request(pod, names.Prefer)
		verdicts := s.Judge(pod.UID, request, nodes)
		scores := placement.Scores(verdicts, s.Standings(pod.UID, request, nodes, verdicts), placement.FullLossWeight)
		i := slices.Index(scores, slices.Max(scores))
		return nodes[i], verdicts[i].Room
	}
	add("x0", "a1", 8)
	pod := add("y0", "", 4)
	if node, room := best(pod); node != "a2" || room != 2 {
		t.Errorf("it goes to %s, with room for %d", node, room)
	}
	add("x1", "", 8)
	add("x2", "", 8)
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 29500}}
	if node, room := best(pod); node != "b1" || room != 1 {
		t.Errorf("beside a group that is under way, and with a host port, it goes to %s, with room for %d", node, room)
	}
}

func TestNodesOfOneShapeShareAVerdictAndKeepTheirUUIDs(t *testing.T) {
	s, other := newState(newNode(), newReport(t)), newReport(t)
	other.Name = "other"
	for i := range other.Spec.GPUs {
		other.Spec.GPUs[i].UUID += "-other"
	}
	s.SetTopology(other)
	request := placement.Request{GPUs: 1}
	if verdicts := s.Judge("a", request, []string{"node", "other"}); verdicts[0] != verdicts[1] {
		t.Error("each was judged by itself")
	}
	grant, err := s.Reserve(newPod("a", 1), "other", request, Offer{})
	if err != nil || !strings.HasSuffix(grant.Topology.UUIDs(grant.GPUs)[0], "-other") {
		t.Errorf("got %+v, %v", grant, err)
	}
}

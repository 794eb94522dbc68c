package cluster

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func newNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "node-uid", Labels: map[string]string{"zone": "a"}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{names.GPUResource: resource.MustParse("8")}, Allocatable: corev1.ResourceList{names.GPUResource: resource.MustParse("8"), corev1.ResourceCPU: resource.MustParse("16")}},
	}
}

func newReport(t *testing.T, holders ...v1alpha1.Holder) *v1alpha1.GPUTopology {
	t.Helper()
	inventory, err := inventory.File{Name: "two-islands", Node: "node"}.Discover()
	if err != nil {
		t.Fatal(err)
	}
	return &v1alpha1.GPUTopology{
		ObjectMeta: metav1.ObjectMeta{Name: "node", OwnerReferences: []metav1.OwnerReference{{Kind: "Node", UID: "node-uid"}}},
		Spec:       v1alpha1.SpecOf(inventory.Topology),
		Status:     v1alpha1.GPUTopologyStatus{Phase: v1alpha1.PhaseServing, Holders: holders},
	}
}

func newState(node *corev1.Node, report *v1alpha1.GPUTopology) *State {
	s := NewState()
	s.SetNode(TrimNode(node))
	if report != nil {
		s.SetTopology(report)
	}
	return s
}

func uuids(gpus ...int) (ids []string) {
	for _, i := range gpus {
		ids = append(ids, inventory.MadeUpUUID("node", i))
	}
	return ids
}

func container(gpus int64) corev1.Container {
	list := corev1.ResourceList{names.GPUResource: *resource.NewQuantity(gpus, resource.DecimalSI)}
	return corev1.Container{Resources: corev1.ResourceRequirements{Limits: list, Requests: list.DeepCopy()}}
}

func newPod(name string, gpus int64, promise ...int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name),
			Annotations: map[string]string{names.GPUsAnnotation: strings.Join(uuids(promise...), ",")}},
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{container(gpus)}},
	}
}

func wantFree(t *testing.T, s *State, want string) {
	t.Helper()
	if got := s.View("node").Free.String(); got != want {
		t.Errorf("GPUs %s are free, want %s", got, want)
	}
}

func TestWhichGPUsAreFree(t *testing.T) {
	ended, terminating := newPod("a", 2, 6, 7), newPod("a", 2, 6, 7)
	ended.Status.Phase, terminating.DeletionTimestamp = corev1.PodSucceeded, new(metav1.Now())
	holds := func(gpus ...int) []v1alpha1.Holder { return []v1alpha1.Holder{{UID: "a", GPUs: uuids(gpus...)}} }
	for name, test := range map[string]struct {
		pods    []*corev1.Pod
		holders []v1alpha1.Holder
		want    string
	}{
		"a promise":                        {[]*corev1.Pod{newPod("a", 2, 6, 7)}, nil, "0-5"},
		"reported GPUs replace it":         {[]*corev1.Pod{newPod("a", 2, 6, 7)}, holds(0, 1), "2-7"},
		"in the middle of admission":       {[]*corev1.Pod{newPod("a", 2, 6, 7)}, holds(6), "0-5"},
		"a terminating pod":                {[]*corev1.Pod{terminating}, holds(6, 7), "0-5"},
		"a holder that has ended":          {[]*corev1.Pod{newPod("a", 2, 6, 7), ended}, holds(6, 7), "0-7"},
		"a pod that bypassed the extender": {[]*corev1.Pod{newPod("a", 1), newPod("b", 2, 5, 6)}, nil, "0-3,7"},
		"a promise of the wrong size":      {[]*corev1.Pod{newPod("a", 1, 4, 5, 6, 7)}, nil, "1-7"},
		"a promise of a held GPU":          {[]*corev1.Pod{newPod("a", 1), newPod("b", 2, 0, 7)}, holds(0), "3-7"},
		"more pods than GPUs":              {[]*corev1.Pod{newPod("a", 6), newPod("b", 6)}, nil, "none"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newState(newNode(), newReport(t, test.holders...))
			for _, pod := range test.pods {
				s.SetPod(TrimPod(pod))
			}
			wantFree(t, s, test.want)
		})
	}
}

func TestWhichNodesAreRefused(t *testing.T) {
	enabled, annotated, recreated := newNode(), newNode(), newNode()
	enabled.Labels[names.EnabledLabel] = "true"
	annotated.Annotations = map[string]string{names.IslandsAnnotation: "[]"}
	recreated.UID, recreated.Labels = "another-uid", enabled.Labels
	stopping, registering, invalid := newReport(t), newReport(t), newReport(t)
	stopping.Status.Phase, registering.Status.Phase, invalid.Spec.GPUs[0].Links[1] = v1alpha1.PhaseStopping, v1alpha1.PhaseRegistering, "SYS"
	for _, test := range []struct {
		node   *corev1.Node
		report *v1alpha1.GPUTopology
		want   string
	}{
		{newNode(), nil, ""},
		{enabled, nil, "is missing"},
		{annotated, nil, "is missing"},
		{recreated, newReport(t), "is missing"},
		{newNode(), stopping, "has stopped"},
		{newNode(), registering, "not registered"},
		{newNode(), invalid, "is invalid (the matrix is asymmetric"},
	} {
		got := newState(test.node, test.report).Judge("", placement.Request{GPUs: 1}, []string{"node"})[0].Reason
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("reason = %q, want %q", got, test.want)
		}
	}
}

func reserve(t *testing.T, s *State, pod *corev1.Pod) *Grant {
	t.Helper()
	grant, err := s.Reserve(pod, "node", placement.Request{GPUs: gpupod.GPUs(pod), Policy: names.Prefer}, Offer{Tier: placement.Linked})
	if err != nil {
		t.Fatal(err)
	}
	return grant
}

func TestAReservationLastsUntilThePodIsSeen(t *testing.T) {
	s := newState(newNode(), newReport(t))
	a, b := newPod("a", 4, 0, 1, 2, 3), newPod("b", 2)
	reserve(t, s, a)
	failed := reserve(t, s, b)
	wantFree(t, s, "6,7")

	s.Cancel(failed)
	s.SetPod(a)
	wantFree(t, s, "4-7")

	reserve(t, s, b)
	s.RemovePod(b)
	s.RemovePod(a)
	wantFree(t, s, "0-7")

	s.RemoveNode(newNode())
	s.RemoveTopology(newReport(t))
	if len(s.nodes)+len(s.reservations) > 0 {
		t.Errorf("left behind: %v %v", s.nodes, s.reservations)
	}
}

func TestABindThatTimedOutKeepsItsGPUs(t *testing.T) {
	s := newState(newNode(), newReport(t))
	pod := newPod("a", 4)
	timedOut := reserve(t, s, pod)
	retried := reserve(t, s, pod)
	if retried.GPUs != timedOut.GPUs {
		t.Errorf("the retry got GPUs %s, not its own %s", retried.GPUs, timedOut.GPUs)
	}
	s.Cancel(retried) // a conflict: the first bind has landed
	s.Expire(pod.UID, time.Now().Add(-time.Minute))
	wantFree(t, s, "4-7")

	later := time.Now().Add(time.Minute)
	if got := s.Overdue(later); got[pod.UID].Name != "a" || len(s.Overdue(time.Now().Add(-time.Minute))) > 0 {
		t.Errorf("overdue: %v", got)
	}
	s.Expire(pod.UID, later)
	wantFree(t, s, "0-7")
}

func TestReserveRefusesLessThanWasOffered(t *testing.T) {
	s := newState(newNode(), newReport(t))
	s.SetPod(newPod("a", 2, 0, 4))
	request := placement.Request{GPUs: 4, Policy: names.Prefer}
	if _, err := s.Reserve(newPod("b", 4), "node", request, Offer{Tier: placement.Linked}); err == nil {
		t.Error("a split set was granted in place of a linked one")
	}
	if grant, err := s.Reserve(newPod("b", 4), "node", request, Offer{Tier: placement.Split}); err != nil || grant.Quality != topology.Split {
		t.Errorf("got %+v, %v", grant, err)
	}
}

func TestLinkable(t *testing.T) {
	type world struct {
		node   *corev1.Node
		report *v1alpha1.GPUTopology
		pod    *corev1.Pod
	}
	taint := func(effect corev1.TaintEffect) []corev1.Taint { return []corev1.Taint{{Key: "team", Effect: effect}} }
	claim := func(name string) []corev1.Volume {
		return []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	}
	inZone := func(zone string) *corev1.NodeSelector {
		return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
		}}}
	}
	for name, test := range map[string]struct {
		edit func(world)
		want bool
	}{
		"the node is full": {func(world) {}, true},
		"its plugin restarts": {func(w world) {
			w.report.Status.Phase = v1alpha1.PhaseStopping
			delete(w.node.Status.Allocatable, names.GPUResource)
		}, true},
		"its kubelet restarts": {func(w world) { w.node.Status.Capacity, w.report.Status.PhaseSince = nil, metav1.Now() }, true},
		"its plugin is long gone": {func(w world) {
			w.node.Status.Capacity, w.report.Status.PhaseSince.Time = nil, time.Now().Add(-time.Hour)
		}, false},
		"a soft taint": {func(w world) { w.node.Spec.Taints = taint(corev1.TaintEffectPreferNoSchedule) }, true},
		"a tolerated taint": {func(w world) {
			w.node.Spec.Taints, w.pod.Spec.Tolerations = taint(corev1.TaintEffectNoSchedule), []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}, true},
		"a volume in its zone": {func(w world) { w.pod.Spec.Volumes = claim("pod-a") }, true},
		"an unbound claim":     {func(w world) { w.pod.Spec.Volumes = claim("unbound") }, true},

		"a taint":    {func(w world) { w.node.Spec.Taints = taint(corev1.TaintEffectNoExecute) }, false},
		"cordoned":   {func(w world) { w.node.Spec.Unschedulable = true }, false},
		"a selector": {func(w world) { w.pod.Spec.NodeSelector = map[string]string{"zone": "b"} }, false},
		"required affinity": {func(w world) {
			w.pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: inZone("b")}}
		}, false},
		"too few CPUs": {func(w world) {
			w.pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("17")
		}, false},
		"a volume elsewhere": {func(w world) { w.pod.Spec.Volumes = claim("pod-b") }, false},
		"an ephemeral volume elsewhere": {func(w world) {
			w.pod.Spec.Volumes = []corev1.Volume{{Name: "b", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		}, false},
		"a dead GPU in each island": {func(w world) {
			w.report.Status.Unhealthy = []v1alpha1.UnhealthyGPU{{UUID: uuids(0)[0]}, {UUID: uuids(4)[0]}}
		}, false},
	} {
		w := world{newNode(), newReport(t), newPod("pod", 4)}
		test.edit(w)
		s := newState(w.node, w.report)
		s.SetPod(newPod("busy", 8))
		for _, zone := range []string{"a", "b"} {
			s.SetClaim(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod-" + zone}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: zone}})
			s.SetVolume(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: zone}, Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: inZone(zone)}}})
		}
		if got := s.Linkable(w.pod, placement.Request{GPUs: 4}); got != test.want {
			t.Errorf("%s: linkable = %v", name, got)
		}
	}
}

func TestTheEffectiveRequestSurvivesTrimming(t *testing.T) {
	sidecar := container(1)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	for want, inits := range map[int][]corev1.Container{2: {container(1)}, 3: {sidecar}, 4: {container(4), sidecar}, 5: {sidecar, {}, container(4)}} {
		pod := newPod("pod", 2)
		pod.Spec.InitContainers = inits
		if got, trimmed := gpupod.GPUs(pod), gpupod.GPUs(TrimPod(pod)); got != want || trimmed != want {
			t.Errorf("got %d, and %d once trimmed; want %d", got, trimmed, want)
		}
	}
}

func TestOnlyKueuePinsAPod(t *testing.T) {
	host, kueue := map[string]string{corev1.LabelHostname: "node"}, map[string]string{"kueue.x-k8s.io/workload": "job"}
	for _, test := range []struct {
		selector, annotations map[string]string
		want                  bool
	}{{host, kueue, true}, {host, nil, false}, {nil, kueue, false}} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: test.annotations}, Spec: corev1.PodSpec{NodeSelector: test.selector}}
		if got, err := gpupod.Request(pod, names.Auto); err != nil || got.Pinned != test.want {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestACrashedPluginClosesItsNode(t *testing.T) {
	report := newReport(t)
	report.Status.PluginPod = "plugin"
	s, pod := newState(newNode(), report), newPod("plugin", 0)
	pod.Labels = map[string]string{names.AppLabel: names.Project, names.ComponentLabel: names.PluginComponent}
	for _, state := range []corev1.ContainerState{{Running: &corev1.ContainerStateRunning{}}, {Terminated: &corev1.ContainerStateTerminated{}}, {Running: &corev1.ContainerStateRunning{}}} {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: state}}
		if s.SetPod(TrimPod(pod)); (s.View("node").Fault == "") != (state.Running != nil) {
			t.Errorf("with the container %v, the fault is %q", &state, s.View("node").Fault)
		}
	}
	if s.RemovePod(TrimPod(pod)); s.View("node").Fault == "" {
		t.Error("the node is open without the pod")
	}
}

func TestANomineesSetIsHeld(t *testing.T) {
	s, victim, nominee := newState(newNode(), newReport(t)), newPod("victim", 2, 4, 5), newPod("nominee", 4)
	nominee.Spec.NodeName, nominee.Spec.Priority, nominee.Status.NominatedNodeName = "", new(int32(10)), "node"
	want := func(pod types.UID, priority int32, free string) {
		t.Helper()
		if got := s.view("node", pod, priority).Free.String(); got != free {
			t.Errorf("%s of priority %d finds GPUs %s free, want %s", pod, priority, got, free)
		}
	}
	for _, pod := range []*corev1.Pod{newPod("stays", 2, 0, 1), victim, nominee} {
		s.SetPod(TrimPod(pod))
	}
	want("equal", 10, "none") // it is not known yet which half is being completed

	victim.DeletionTimestamp = new(metav1.Now())
	s.SetPod(TrimPod(victim))
	want("equal", 10, "2,3")
	want("higher", 11, "2,3,6,7")

	s.RemovePod(victim)
	want("lower", 0, "2,3")
	want("nominee", 10, "2-7")

	nominee.Status.NominatedNodeName = ""
	s.SetPod(TrimPod(nominee))
	want("lower", 0, "2-7")

	s.Nominate("nominee", placement.Request{GPUs: 4, Priority: 10}, "node", time.Now())
	s.SetPod(TrimPod(nominee)) // kube-scheduler knows nothing of the extender's own
	want("lower", 0, "2,3")
	s.ExpireNominations(time.Now().Add(time.Second))
	want("lower", 0, "2-7")
}

func TestANominationWhoseSetIsGoneHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, nominee := newState(newNode(), newReport(t)), newPod("nominee", 4)
		nominee.Spec.NodeName, nominee.Status.NominatedNodeName = "", "node"
		s.SetPod(newPod("in-both-islands", 2, 0, 4))
		s.SetPod(nominee)
		time.Sleep(victimsShow)
		if free := s.view("node", "other", 0).Free; free.Len() != 6 || s.Nominated("nominee").Pending {
			t.Errorf("GPUs %s are free, and the nomination is %+v", free, s.Nominated("nominee"))
		}
	})
}

func TestAHoldClosesANodeWithATopologyManager(t *testing.T) {
	report := newReport(t)
	report.Status.TopologyManager = &v1alpha1.TopologyManager{Policy: "best-effort", Scope: "pod"}
	s := newState(newNode(), report)
	s.Nominate("nominee", placement.Request{GPUs: 4}, "node", time.Now().Add(time.Hour))
	if other, own := s.view("node", "other", 0).Free, s.view("node", "nominee", 0).Free; other != 0 || own.Len() != 8 {
		t.Errorf("others find GPUs %s free, and the nominee %s", other, own)
	}
}

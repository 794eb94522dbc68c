package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func call[Result, Args any](t *testing.T, to *lab.Daemon, verb string, args Args) (result Result) {
	t.Helper()
	body, err := json.Marshal(args)
	if err != nil {
		t.Error(err)
	}
	status, reply, err := lab.Request(t.Context(), http.MethodPost, to.URL+verb, string(body))
	if err != nil || status != http.StatusOK || json.Unmarshal([]byte(reply), &result) != nil {
		t.Errorf("%s: status %d, %v: %s", verb, status, err, reply)
	}
	return result
}

func filter(t *testing.T, to *lab.Daemon, pod *corev1.Pod, nodes ...string) extenderv1.ExtenderFilterResult {
	t.Helper()
	return call[extenderv1.ExtenderFilterResult](t, to, "/filter", extenderv1.ExtenderArgs{Pod: pod, NodeNames: &nodes})
}

func bind(t *testing.T, pod *corev1.Pod, node string) string {
	t.Helper()
	return bindAt(t, extender, pod, node)
}

func bindAt(t *testing.T, to *lab.Daemon, pod *corev1.Pod, node string) string {
	t.Helper()
	args := extenderv1.ExtenderBindingArgs{PodNamespace: pod.Namespace, PodName: pod.Name, PodUID: pod.UID, Node: node}
	return call[extenderv1.ExtenderBindingResult](t, to, "/bind", args).Error
}

// awaitVerdict waits until filter refuses the node with these words or, if there are none, accepts it.
func awaitVerdict(t *testing.T, of *lab.Daemon, pod *corev1.Pod, node, words string) {
	t.Helper()
	until(t, func() error {
		result := filter(t, of, pod, node)
		reason := result.Error + result.FailedNodes[node] + result.FailedAndUnresolvableNodes[node]
		if !strings.Contains(reason, words) || (reason == "") != (words == "") {
			return fmt.Errorf("filter says %q of %s, want %q", reason, node, words)
		}
		return nil
	})
}

// unscheduled keeps kube-scheduler away from a pod, so that the test can make the calls.
func unscheduled(pod *corev1.Pod) { pod.Spec.SchedulerName = "nobody" }

func TestOverlappingBindsNeverShareAGPU(t *testing.T) {
	node := addNode(t, "two-islands")
	var pods []*corev1.Pod
	for range 12 {
		pod := submit(t, 2, unscheduled)
		filter(t, extender, pod, node.Name)
		pods = append(pods, pod)
	}
	refusals := make([]string, len(pods))
	var binds sync.WaitGroup
	for i, pod := range pods {
		binds.Go(func() { refusals[i] = bind(t, pod, node.Name) })
	}
	binds.Wait()

	var promised, received []string
	for i, pod := range pods {
		if refusals[i] == "" {
			must(t, cluster.AwaitRunning(t.Context(), pod))
			promised = append(promised, strings.Split(pod.Annotations[names.GPUsAnnotation], ",")...)
			received = append(received, node.Visible(pod.UID, "main"))
		}
	}
	slices.Sort(promised)
	slices.Sort(received)
	pairs := []string{"0,1", "2,3", "4,5", "6,7"}
	if len(promised) != 8 || len(slices.Compact(promised)) != 8 || !slices.Equal(received, pairs) {
		t.Errorf("promised %v, received %v, refusals %q", promised, received, refusals)
	}
}

func TestBindRefusesAStaleOffer(t *testing.T) {
	node := addNode(t, "two-islands")
	wantGPUs(t, submit(t, 1, lab.On(node.Name)), node, "0")
	pod := submit(t, 4, unscheduled, lab.WithPolicy(names.Prefer))
	awaitVerdict(t, extender, pod, node.Name, "")

	rival := submit(t, 1, lab.Holding(node.Name, 7))
	wantGPUs(t, rival, node, "7")
	awaitVerdict(t, extender, lab.Pod("probe", 4, lab.WithPolicy(names.Require)), node.Name, "to come free")
	if refusal := bind(t, pod, node.Name); !strings.Contains(refusal, "another pod has just taken") {
		t.Errorf("bind answered %q", refusal)
	}
	filter(t, extender, pod, node.Name)
	if refusal := bind(t, pod, node.Name); refusal != "" {
		t.Errorf("after a new offer, bind answered %q", refusal)
	}
}

func TestAFailedBindReservesNothing(t *testing.T) {
	node := addNode(t, "two-islands")
	gated := submit(t, 8, unscheduled, func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test"}}
	})
	replaced := submit(t, 8, unscheduled).DeepCopy()
	replaced.UID = "an-earlier-pod"
	for want, pod := range map[string]*corev1.Pod{
		"not found": lab.Pod("absent", 8), "replaced by another": replaced, "schedulingGates": gated,
	} {
		if refusal := bind(t, pod, node.Name); !strings.Contains(refusal, want) {
			t.Errorf("bind answered %q, want %q", refusal, want)
		}
	}
	if result := filter(t, extender, lab.Pod("probe", 8), node.Name); len(*result.NodeNames) != 1 {
		t.Errorf("GPUs are still reserved: %+v", result)
	}
}

func TestFilterTakesWholeNodesAndWritesNothing(t *testing.T) {
	good, bad := addNode(t, "two-islands"), addNode(t, "pcie")
	pod := submit(t, 4, unscheduled, lab.WithPolicy(names.Require))
	awaitVerdict(t, extender, pod, good.Name, "")
	nodes := []corev1.Node{*getNode(t, bad.Name), *getNode(t, good.Name)}
	args := extenderv1.ExtenderArgs{Pod: pod, Nodes: &corev1.NodeList{Items: nodes}}
	result := call[extenderv1.ExtenderFilterResult](t, extender, "/filter", args)
	if result.NodeNames != nil || len(result.Nodes.Items) != 1 || result.Nodes.Items[0].Name != good.Name ||
		result.FailedAndUnresolvableNodes[bad.Name] == "" {
		t.Errorf("filter answered %+v", result)
	}
	scores := call[extenderv1.HostPriorityList](t, extender, "/prioritize", args)
	if !slices.Equal(scores, extenderv1.HostPriorityList{{Host: bad.Name}, {Host: good.Name, Score: 10}}) {
		t.Errorf("prioritize answered %+v", scores)
	}
	var after corev1.Pod
	must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &after))
	if after.ResourceVersion != pod.ResourceVersion {
		t.Errorf("the pod was written to: %+v", after.ObjectMeta)
	}
}

func TestMalformedRequests(t *testing.T) {
	for _, test := range []struct{ verb, body, want string }{
		{"/filter", ``, "malformed JSON"},
		{"/filter", `{"Pod": {"metadata":`, "malformed JSON"},
		{"/filter", `{"Pod": {}, "NodeNames": []} trailing`, "malformed JSON"},
		{"/filter",
			`{"Pod": {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "four"}}}]}}}`,
			"quantities must match"},
		{"/filter", `null`, "has no Pod"},
		{"/prioritize", `{"Pod": {}}`, "neither NodeNames nor Nodes"},
		{"/prioritize", `[1]`, "malformed JSON"},
		{"/bind", `{"PodName": 7}`, "malformed JSON"},
		{"/preempt", `{}`, "has no Pod"},
		{"/preempt", `{"Pod": {}, "NodeNameToMetaVictims": {"n": {"Pods": [null]}}}`, "null victim"},
		{"/bind", `{}`, "needs PodName"},
	} {
		status, reply, err := lab.Request(t.Context(), http.MethodPost, extender.URL+test.verb, test.body)
		if err != nil || status != http.StatusBadRequest || !strings.Contains(reply, test.want) {
			t.Errorf("%s %s: status %d, %v: %s", test.verb, test.body, status, err, reply)
		}
	}
	node := addNode(t, "ring4")
	awaitVerdict(t, extender, lab.Pod("huge", 1<<40), node.Name, "too few GPUs")
	wantGPUs(t, submit(t, 2, lab.On(node.Name)), node, "0,1")
}

func TestAnInvalidTopologyClosesOnlyItsNode(t *testing.T) {
	broken, sound := addOtherNode(t), addNode(t, "pcie")
	report := handWritten(t, broken.Name, "hgx-h100")
	report.Spec.GPUs[0].Links[1] = "SYS"
	must(t, cluster.Client.Create(t.Context(), report))
	awaitVerdict(t, extender, lab.Pod("probe", 1), broken.Name,
		"GPUTopology is invalid (the matrix is asymmetric: GPU1 to GPU0 is NV18")
	wantGPUs(t, submit(t, 2, lab.On(broken.Name, sound.Name)), sound, "0,1")
}

func TestTheExtenderIsNotReadyBeforeItsCaches(t *testing.T) {
	// The plugin's account may not list volumes, so that cache cannot fill until it is allowed to.
	kubeconfig, err := cluster.Account(t.Context(), "gpu-islands-plugin", unique("limited"), nil)
	must(t, err)
	limited, err := cluster.StartExtender(t.Context(), unique("extender"), "--kubeconfig="+kubeconfig)
	must(t, err)
	until(t, func() error {
		if _, err := limited.Get(t.Context(), "/healthz"); err != nil || !strings.Contains(limited.Log(), "forbidden") {
			return fmt.Errorf("not started (%w): %s", err, limited.Log())
		}
		return nil
	})
	if _, err := limited.Get(t.Context(), "/readyz"); err == nil {
		t.Error("it is ready")
	}
	result := filter(t, limited, lab.Pod("gpus", 1), "any")
	if !strings.Contains(result.Error, "still reading the cluster") {
		t.Errorf("for a GPU pod, filter answered %+v", result)
	}
	if result := filter(t, limited, lab.Pod("no-gpus", 0), "any"); result.Error != "" || len(*result.NodeNames) != 1 {
		t.Errorf("for a pod without GPUs, filter answered %+v", result)
	}

	kubectl(t, "create", "clusterrolebinding", "limited", "--clusterrole=system:volume-scheduler",
		"--serviceaccount="+lab.Namespace+":gpu-islands-plugin")
	defer kubectl(t, "delete", "clusterrolebinding", "limited")
	must(t, limited.AwaitReady(t.Context()))
	must(t, limited.Stop())
}

func TestPodsWithoutGPUsDoNotNeedTheExtender(t *testing.T) {
	node := addNode(t, "pcie")
	extender.Kill()
	gpus := submit(t, 1, lab.On(node.Name))
	must(t, cluster.AwaitRunning(t.Context(), submit(t, 0, lab.On(node.Name))))
	must(t, extender.Start())
	wantGPUs(t, gpus, node, "0")

	event, err := cluster.AwaitEvent(t.Context(), gpus, names.ReasonAssigned)
	if err != nil || event.Message != "Assigned GPU 0 on "+node.Name {
		t.Errorf("event %q, %v", event.Message, err)
	}
	const placed = `gpu_islands_placements_total{policy="auto",quality="linked"} 1`
	if metrics, err := extender.Get(t.Context(), "/metrics"); !strings.Contains(metrics, placed) {
		t.Errorf("the placement is not counted: %v", err)
	}
}

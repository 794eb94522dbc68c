package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// queueSample is the file that has a release's [storedQueue].
const queueSample = "queue.yaml"

// storedQueue is what a release's extender and kube-scheduler have left in a [queueScene].
type storedQueue struct {
	// Stopped is when they stopped.
	Stopped metav1.Time             `json:"stopped"`
	Waiters map[string]storedWaiter `json:"waiters"`
	// Moves is the annotation of the chart's ConfigMap.
	Moves string `json:"moves"`
}

type storedWaiter struct {
	Annotations map[string]string     `json:"annotations"`
	Conditions  []corev1.PodCondition `json:"conditions"`
}

// queueScene is a cluster with a queue, holds and a move under way. A change to it needs new samples.
type queueScene struct {
	*lab.Cluster
	nodes map[string]*lab.Node
	pods  map[string]*corev1.Pod
}

// queueFlags let holds and moves begin within a test.
var queueFlags = []string{"--hold-after=1s", "--hold-limit=100", "--move-after=1s"}

// waiter is a pod of the scene's queue. held is what it is told of its hold, if it has one.
type waiter struct {
	pod  *corev1.Pod
	held string
}

// waiters returns the queue in its order, which is not that of the names.
func waiters() []waiter {
	required := lab.WithPolicy(names.Require)
	gang := lab.InGang("gang", 2)
	return []waiter{
		{pod: lab.Pod("withdrawn", 8, lab.On("full"))},
		{pod: lab.Pod("whole", 8, lab.On("full"))},
		{pod: lab.Pod("plain", 4, lab.On("held")), held: "GPUs 4-7 of held"},
		{pod: lab.Pod("member-0", 4, lab.On("gang"), gang), held: "GPUs 0-3 of gang"},
		{pod: lab.Pod("member-1", 4, lab.On("gang"), gang), held: "GPUs 4-7 of gang"},
		{pod: lab.Pod("linked", 4, lab.On("held"), required)},
		{pod: lab.Pod("cleared-for", 4, lab.On("from")), held: "GPUs 0-3 of from"},
		{pod: lab.Pod("also-whole", 8, lab.On("full"))},
	}
}

// replica makes it a movable pod of a ReplicaSet, for which there is no controller.
func replica(pod *corev1.Pod) {
	lab.Annotated(names.MovableAnnotation, "true")(pod)
	lab.On("from", "to")(pod)
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "replicas", UID: "replicas", Controller: new(true)},
	}
}

// startQueueScene has the nodes and the pods that run, and neither a scheduler nor waiters.
func startQueueScene(t *testing.T) *queueScene {
	s := &queueScene{Cluster: startCluster(t), nodes: map[string]*lab.Node{}, pods: map[string]*corev1.Pod{}}
	must(t, s.InstallChart(t.Context(),
		"--set=extender.holdAfter=1s,extender.holdLimit=100,extender.moveAfter=1s"))
	for _, name := range []string{"full", "held", "gang", "from", "to"} {
		node, err := s.AddNode(t.Context(), name, nil, "--topology-file=two-islands", "--device-id-strategy=index")
		must(t, err)
		s.nodes[name] = node
	}
	for _, pod := range []*corev1.Pod{
		lab.Pod("on-full", 8, lab.Holding("full", 0, 1, 2, 3, 4, 5, 6, 7)),
		lab.Pod("on-held-0", 1, lab.Holding("held", 0)),
		lab.Pod("on-held-1", 1, lab.Holding("held", 1)),
		lab.Pod("on-held-4", 1, lab.Holding("held", 4)),
		lab.Pod("on-gang-0", 1, lab.Holding("gang", 0)),
		lab.Pod("on-gang-4", 1, lab.Holding("gang", 4)),
		lab.Pod("on-from", 4, lab.Holding("from", 4, 5, 6, 7)),
		lab.Pod("on-to", 7, lab.Holding("to", 0, 1, 2, 3, 4, 5, 6)),
	} {
		s.create(t, pod)
		must(t, s.AwaitHolder(t.Context(), pod))
	}

	// Only a pod of our scheduler is moved. Its finalizer keeps the move under way.
	moved := lab.Pod("moved", 1, replica)
	moved.Finalizers = []string{"example.com/slow"}
	s.create(t, moved)
	binding := &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: "from"}}
	binding.Name = moved.Name
	must(t, s.Client.SubResource("binding").Create(t.Context(), moved.DeepCopy(), binding))
	s.wantGPUs(t, "moved", "from", "0")
	must(t, s.AwaitHolder(t.Context(), moved))
	return s
}

func (s *queueScene) create(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	must(t, s.Client.Create(t.Context(), pod))
	s.pods[pod.Name] = pod
}

func (s *queueScene) remove(t *testing.T, pods ...string) {
	t.Helper()
	for _, name := range pods {
		must(t, s.Remove(t.Context(), s.pods[name]))
	}
}

// wantGPUs waits for the pod to run, and checks what its container was given.
func (s *queueScene) wantGPUs(t *testing.T, name, node, want string) {
	t.Helper()
	pod := s.pods[name]
	must(t, s.AwaitRunning(t.Context(), pod))
	if got := s.nodes[node].Visible(pod.UID, "main"); got != want {
		t.Fatalf("%s is on %s; on %s it has GPUs %q, want %q", name, pod.Spec.NodeName, node, got, want)
	}
}

// wantTold waits until the extender has written all the words to the pod, and updates it.
func (s *queueScene) wantTold(t *testing.T, pod *corev1.Pod, words ...string) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error {
		must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		if pod.Spec.NodeName != "" {
			t.Fatalf("%s was bound to %s, and not told %q", pod.Name, pod.Spec.NodeName, words)
		}
		told := pod.Annotations[names.QueueAnnotation]
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(told, word) }) {
			return fmt.Errorf("%s is told %q, not %q", pod.Name, told, words)
		}
		return nil
	}))
}

// startScheduler runs the cluster's extender and kube-scheduler, and returns what stops both.
func (s *queueScene) startScheduler(t *testing.T) (stop func() error) {
	extender, err := s.StartExtender(t.Context(), "extender", queueFlags...)
	must(t, err)
	scheduler, err := s.StartScheduler(t.Context(), names.Project, extender)
	must(t, err)
	return func() error {
		scheduler.Kill()
		return extender.Stop()
	}
}

func (s *queueScene) settings(t *testing.T) *corev1.ConfigMap {
	var settings corev1.ConfigMap
	key := client.ObjectKey{Namespace: lab.Namespace, Name: names.DefaultsConfigMap}
	must(t, s.Client.Get(t.Context(), key, &settings))
	return &settings
}

// record has the release make the queue, and then stops it and stores what it has left.
func (s *queueScene) record(t *testing.T, r release) {
	stop := s.startScheduler(t)
	for _, w := range waiters() {
		s.create(t, w.pod)
		s.wantTold(t, w.pod, "in the queue")
		if w.pod.Name != "member-0" { // it holds nothing until the next has come
			s.wantTold(t, w.pod, w.held)
		}
	}
	_, err := s.AwaitEvent(t.Context(), s.pods["moved"], names.ReasonMoved)
	must(t, err)
	for i, w := range waiters() {
		s.wantTold(t, s.pods[w.pod.Name], fmt.Sprintf("Place %d ", i+1), w.held)
	}
	must(t, stop())

	stored := storedQueue{
		Stopped: metav1.Now(), Waiters: map[string]storedWaiter{},
		Moves: s.settings(t).Annotations[names.MovesAnnotation],
	}
	for _, w := range waiters() {
		pod := s.pods[w.pod.Name]
		stored.Waiters[pod.Name] = storedWaiter{pod.Annotations, pod.Status.Conditions}
	}
	encoded, err := yaml.Marshal(stored)
	must(t, err)
	text := string(encoded)
	for name, pod := range s.pods {
		text = strings.ReplaceAll(text, string(pod.UID), uidOf(name))
	}
	r.sample(t, queueSample, text)
}

// uidOf returns the word that stands for a pod's UID in the sample.
func uidOf(pod string) string { return "UID-OF-" + pod + "-POD" }

// restore puts the cluster in the state in which the release left it, as if that had been a moment ago.
func (s *queueScene) restore(t *testing.T, r release) {
	for _, w := range slices.Backward(waiters()) { // so that only the records tell their order
		s.create(t, w.pod)
	}
	text := read(t, r.path(queueSample))
	var stored storedQueue
	must(t, yaml.UnmarshalStrict([]byte(text), &stored))
	text = shiftTimes(t, text, time.Since(stored.Stopped.Time).Truncate(time.Second)-time.Second)
	for name, pod := range s.pods {
		text = strings.ReplaceAll(text, uidOf(name), string(pod.UID))
	}
	must(t, yaml.UnmarshalStrict([]byte(text), &stored))

	for name, left := range stored.Waiters {
		pod := s.pods[name]
		pod.Annotations = maps.Clone(left.Annotations)
		pod.Status.Conditions = left.Conditions
		must(t, s.Client.Status().Update(t.Context(), pod))
	}
	settings := s.settings(t)
	metav1.SetMetaDataAnnotation(&settings.ObjectMeta, names.MovesAnnotation, stored.Moves)
	must(t, s.Client.Update(t.Context(), settings))
	must(t, s.Client.SubResource("eviction").Create(t.Context(), s.pods["moved"], &policyv1.Eviction{}))
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

func shiftTimes(t *testing.T, text string, by time.Duration) string {
	return timestamp.ReplaceAllStringFunc(text, func(found string) string {
		at, err := time.Parse(time.RFC3339Nano, found)
		must(t, err)
		return at.Add(by).Format(time.RFC3339Nano)
	})
}

// upgrade gives the cluster this checkout's roles, and starts its extender.
func (s *queueScene) upgrade(t *testing.T) {
	s.Programs = checkout
	objects, err := s.Render(t.Context())
	must(t, err)
	for _, object := range objects {
		if strings.HasSuffix(object.GetKind(), "Role") {
			must(t, s.Client.Update(t.Context(), object))
		}
	}
	s.startScheduler(t)
}

// movesOutcome returns an error until the latest plan of moves has ended, and then why it has failed, if it has.
func (s *queueScene) movesOutcome(t *testing.T) (failure string, _ error) {
	var record struct {
		Plan struct{ Ended, Failure string }
	}
	must(t, json.Unmarshal([]byte(s.settings(t).Annotations[names.MovesAnnotation]), &record))
	if record.Plan.Ended == "" {
		return "", errors.New("the plan of moves is under way")
	}
	return record.Plan.Failure, nil
}

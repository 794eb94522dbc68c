package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// holdSlowly is hold for a pod that keeps its GPUs after its deletion, until letGo or the end of the test.
func holdSlowly(t *testing.T, node *lab.Node, gpus []int, options ...lab.PodOption) *corev1.Pod {
	t.Helper()
	pod := hold(t, node, gpus, append(options, slowToEnd)...)
	t.Cleanup(func() {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		must(t, client.IgnoreNotFound(cluster.Client.Patch(context.WithoutCancel(t.Context()), pod, patch)))
	})
	return pod
}

// awaitVictims waits until enough of the pods have been evicted, and returns those. Too many are an error at once.
func awaitVictims(t *testing.T, pods []*corev1.Pod, least, most int) (victims []*corev1.Pod) {
	t.Helper()
	until(t, func() error {
		victims = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			gone, err := evicted(t.Context(), pod)
			must(t, err)
			return !gone
		})
		if len(victims) > most {
			t.Fatalf("%d pods were evicted, want %d at most", len(victims), most)
		}
		if len(victims) < least {
			return fmt.Errorf("%d pods were evicted, want %d", len(victims), least)
		}
		return nil
	})
	return victims
}

// wantKeptBack waits until a member has been tried and refused, by the extender or because a victim is still there.
// A member that is bound is an error at once.
func wantKeptBack(t *testing.T, members ...*corev1.Pod) {
	t.Helper()
	until(t, func() error {
		refused := false
		for _, member := range members {
			must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(member), member))
			if member.Spec.NodeName != "" {
				t.Fatalf("%s was bound to %s before its whole gang could start", member.Name, member.Spec.NodeName)
			}
			condition, _ := gpupod.Unschedulable(member)
			awaitsVictim := strings.Contains(condition.Message, "terminating pod on the nominated node")
			refused = refused || awaitsVictim || strings.Contains(condition.Message, names.MessagePrefix)
		}
		if !refused {
			return errors.New("no member has been refused")
		}
		return nil
	})
}

func wantRunningOn(t *testing.T, pod *corev1.Pod, nodes ...string) {
	t.Helper()
	must(t, cluster.AwaitRunning(t.Context(), pod))
	if !slices.Contains(nodes, pod.Spec.NodeName) {
		t.Fatalf("%s is on %s, want one of %v", pod.Name, pod.Spec.NodeName, nodes)
	}
}

// submitPair submits a declared gang of two pods of 4 GPUs.
func submitPair(t *testing.T, options ...lab.PodOption) []*corev1.Pod {
	t.Helper()
	options = append(options, lab.InGang(unique("gang"), 2))
	return []*corev1.Pod{submit(t, 4, options...), submit(t, 4, options...)}
}

func submitPairApart(t *testing.T, options ...lab.PodOption) []*corev1.Pod {
	t.Helper()
	return submitPair(t, append(options, lab.Apart(unique("app")))...)
}

// submitIndexedPair is submitPair for an Indexed Job, whose second pod comes once the first waits.
func submitIndexedPair(t *testing.T, options ...lab.PodOption) (pods []*corev1.Pod) {
	t.Helper()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: unique("job")},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(2)), Parallelism: new(int32(2)),
			Template: corev1.PodTemplateSpec{Spec: lab.Pod("", 4).Spec},
		},
	}
	must(t, cluster.Client.Create(t.Context(), job))
	// There is no controller to make its pods.
	ofJob := func(pod *corev1.Pod) {
		lab.Annotated(batchv1.JobCompletionIndexAnnotation, strconv.Itoa(len(pods)))(pod)
		pod.Spec.Subdomain = job.Name
		owner := metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	for range 2 {
		pod := submit(t, 4, append(options, ofJob)...)
		wantTold(t, pod, "its whole gang of 2 pods")
		pods = append(pods, pod)
	}
	return pods
}

// The waits end long before the five minutes after which kube-scheduler would try the members again by itself.
func TestAnUrgentGangPreemptsOnAFullClusterAndStartsWhole(t *testing.T) {
	marked := []lab.PodOption{lab.Annotated(names.SafeToEvictAnnotation, "false")}
	for name, test := range map[string]struct {
		submit   func(*testing.T, ...lab.PodOption) []*corev1.Pod
		evictFor string
		tenants  []lab.PodOption
		// inTurn is true if only kube-scheduler takes victims. It tries the first member again once a pod has gone.
		inTurn bool
	}{
		"a declared gang":     {submit: submitPair},
		"an Indexed Job":      {submit: submitIndexedPair},
		"with evictFor none":  {submit: submitPair, evictFor: "none", inTurn: true},
		"on two nodes":        {submit: submitPairApart, tenants: marked, inTurn: true},
		"with marked victims": {submit: submitPair, tenants: marked, inTurn: true},
	} {
		t.Run(name, func(t *testing.T) {
			options := []lab.PodOption{priority(t, 1000)}
			var nodes []string
			var low []*corev1.Pod
			for range 2 {
				node := addNode(t, "two-islands")
				nodes = append(nodes, node.Name)
				low = append(low, holdSlowly(t, node, []int{0, 1, 2, 3}, test.tenants...))
				low = append(low, holdSlowly(t, node, []int{4, 5, 6, 7}, test.tenants...))
			}
			if test.evictFor != "" {
				options = append(options, lab.Through(startScheduler(t, "--evict-for="+test.evictFor)))
			}
			members := test.submit(t, append(options, lab.On(nodes...))...)

			atOnce := 2
			if test.inTurn {
				atOnce = 1
			}
			first := awaitVictims(t, low, atOnce, 2)[0]
			letGo(t, first)
			low = slices.DeleteFunc(low, func(pod *corev1.Pod) bool { return pod == first })
			second := awaitVictims(t, low, 1, 1)[0]
			wantKeptBack(t, members...)
			letGo(t, second)
			for _, member := range members {
				wantRunningOn(t, member, nodes...)
			}
			awaitVictims(t, low, 1, 1)
		})
	}
}

func TestASinglePodIsPreemptedBeforeAMemberOfAGang(t *testing.T) {
	first := addNode(t, "two-islands")
	second := addNode(t, "two-islands")
	gang := lab.InGang(unique("gang"), 3)
	// As the oldest, it is the one that kube-scheduler would spare.
	single := hold(t, first, []int{0, 1, 2, 3})
	awaitSecondAfter(t, *single.Status.StartTime)
	pods := []*corev1.Pod{
		single,
		hold(t, first, []int{4, 5, 6, 7}, gang),
		hold(t, second, []int{0, 1, 2, 3}, gang),
		hold(t, second, []int{4, 5, 6, 7}, gang),
	}
	wantGPUs(t, submit(t, 4, lab.On(first.Name, second.Name), priority(t, 1000)), first, "0,1,2,3")
	wantVictims(t, pods, 0)
}

func TestASmallMemberLeavesTheLargeOneItsNode(t *testing.T) {
	// The small member would fit on roomy at once, but only that node can be cleared for the large one.
	roomy := addNode(t, "hgx-h100")
	full := addNode(t, "hgx-h100")
	pods := []*corev1.Pod{
		holdSlowly(t, roomy, []int{0, 1}),
		hold(t, full, []int{0, 1}),
		hold(t, full, []int{2, 3, 4, 5, 6, 7}, priority(t, 2000)),
	}
	options := []lab.PodOption{lab.On(roomy.Name, full.Name), lab.InGang(unique("gang"), 2), priority(t, 1000)}
	small := submit(t, 2, options...)
	large := submit(t, 8, options...)
	wantVictims(t, pods, 0, 1)
	wantKeptBack(t, small, large)

	letGo(t, pods[0])
	wantGPUs(t, small, full, "0,1")
	wantRunningOn(t, large, roomy.Name)
	wantVictims(t, pods, 0, 1)
}

func TestALargeMemberLeavesAPinnedOneItsNode(t *testing.T) {
	nodes := []string{addNode(t, "hgx-h100").Name, addNode(t, "hgx-h100").Name}
	// The large member would choose one of the two by itself.
	for i, pinnedTo := range nodes {
		gang := lab.InGang(unique("gang"), 2)
		small := submit(t, 1, gang, lab.On(pinnedTo))
		large := submit(t, 8, gang, lab.On(nodes...))
		wantRunningOn(t, small, pinnedTo)
		wantRunningOn(t, large, nodes[1-i])
		must(t, cluster.Remove(t.Context(), small, large))
	}
}

func TestWorkersWaitForAMemberWithoutGPUs(t *testing.T) {
	node := addNode(t, "two-islands")
	hog := submit(t, 0, lab.BoundTo(node.Name), lab.WithCPUs(60))
	must(t, cluster.AwaitRunning(t.Context(), hog))
	options := []lab.PodOption{lab.On(node.Name), lab.InGang(unique("gang"), 3)}
	head := submit(t, 0, append(options, lab.WithCPUs(32))...)
	workers := []*corev1.Pod{submit(t, 4, options...), submit(t, 4, options...)}

	wantTurnedAway(t, head, "Insufficient cpu")
	for _, worker := range workers {
		wantTold(t, worker, "It does not start while a pod of its gang that asks for no GPUs has no node.")
	}
	awaitIslands(t, "queue", workers[0].Name, workers[1].Name, "no node yet for 1 pod without GPUs")
	awaitIslands(t, "explain "+workers[0].Name,
		"it waits for its gang", "See why a pod of the gang that asks for no GPUs has no node")
	wantKeptBack(t, workers...)

	must(t, cluster.Remove(t.Context(), hog))
	for _, member := range append(workers, head) {
		wantRunningOn(t, member, node.Name)
	}
}

func TestAGangThatMustShareAZoneStartsInOneThatHoldsIt(t *testing.T) {
	inZone := func(zone, preset string) *lab.Node {
		return addLabelledNode(t, preset, map[string]string{corev1.LabelTopologyZone: zone})
	}
	// The best sets are in the zone that holds only two members.
	small := inZone("small", "hgx-h100")
	large := []string{inZone("large", "two-islands").Name, inZone("large", "pcie").Name}
	wantRunningOn(t, submit(t, 4, lab.On(large[0])), large[0])

	gang := unique("gang")
	together := func(pod *corev1.Pod) {
		terms := []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelTopologyZone,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{names.GroupLabel: gang}},
		}}
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	var members []*corev1.Pod
	for range 3 {
		members = append(members, submit(t, 4, lab.InGang(gang, 3), lab.On(append(large, small.Name)...), together))
	}
	for _, member := range members {
		wantRunningOn(t, member, large...)
	}
}

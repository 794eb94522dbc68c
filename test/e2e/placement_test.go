package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestSmallPodsLeaveAnIslandForTheLargeOne(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	var all topology.Set
	for i, size := range []int{1, 1, 2, 4} {
		gpus := run(t, lab.Pod(fmt.Sprint("pod-", i), size))
		if !inOneIsland(gpus) || all&gpus != 0 {
			t.Errorf("the pod of %d got GPUs %s, with %s in use", size, gpus, all)
		}
		all |= gpus
	}
}

func TestAnIntactIslandBeatsTwoHalves(t *testing.T) {
	use(t, map[*node]string{first: "two-islands", second: "two-islands"})
	fragment(t, first)
	run(t, lab.Pod("neighbour", 4, lab.On(second.name)))

	// kube-scheduler's own scores favour the fragmented node. With prefer, only our scores stand against them.
	for _, policy := range []names.Policy{names.Auto, names.Prefer} {
		pod := lab.Pod(string(policy), 4, lab.WithPolicy(policy))
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
				{Weight: 100, Preference: lab.NodesNamed(first.name).NodeSelectorTerms[0]},
			},
		}}
		if gpus := run(t, pod); pod.Spec.NodeName != second.name || !inOneIsland(gpus) {
			t.Errorf("the %s pod got GPUs %s on %s", policy, gpus, pod.Spec.NodeName)
		}
		must(t, cluster.Remove(t.Context(), pod))
	}
}

func TestAPodWaitsForAnIsland(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	inLeft := fragment(t, first)

	waiting := create(t, lab.Pod("waiting", 4))
	reason, err := cluster.AwaitTurnedAway(t.Context(), waiting, "waiting for 4 NVLinked GPUs to come free")
	must(t, err)
	if !strings.Contains(reason, "gpu-islands.io/policy=prefer") {
		t.Errorf("the reason names no remedy: %s", reason)
	}

	impatient := lab.Pod("impatient", 4, lab.WithPolicy(names.Prefer))
	if gpus := run(t, impatient); inOneIsland(gpus) || impatient.Annotations[names.QualityAnnotation] != "split" {
		t.Errorf("the prefer pod got GPUs %s, said to be %q", gpus, impatient.Annotations[names.QualityAnnotation])
	}

	must(t, cluster.Remove(t.Context(), impatient, inLeft))
	if gpus := received(t, waiting, "main"); gpus != left {
		t.Errorf("the waiting pod got GPUs %s, want %s", gpus, left)
	}
}

func TestAnotherPluginsNodeTakesAutoPods(t *testing.T) {
	use(t, map[*node]string{first: "two-islands", other: ""})
	startOtherPlugin(t, 16)
	// Our own node could give a linked set one day, and that must not keep pods from the other.
	run(t, lab.Pod("whole-node", 8, lab.On(first.name)))

	strict := create(t, lab.Pod("strict", 2, lab.WithPolicy(names.Require)))
	_, err := cluster.AwaitTurnedAway(t.Context(), strict, "another device plugin serves this node")
	must(t, err)

	for _, size := range []int{1, 2, 4, 8} {
		pod := create(t, lab.Pod(fmt.Sprint("size-", size), size))
		if ids := visible(t, pod, "main"); pod.Spec.NodeName != other.name || len(ids) != size {
			t.Errorf("the pod of %d got %v on %s", size, ids, pod.Spec.NodeName)
		}
	}
}

func TestPodsThatCanNeverBeLinkedRunWithoutAnnotation(t *testing.T) {
	for preset, size := range map[string]int{"two-islands": 8, "bridged-pairs": 4} {
		t.Run(preset, func(t *testing.T) {
			use(t, map[*node]string{first: preset, second: preset})
			pod := lab.Pod("large", size)
			if gpus := run(t, pod); gpus != left|right && gpus != left && gpus != right {
				t.Errorf("got GPUs %s, which are not whole pairs on one socket", gpus)
			}
			event, err := cluster.AwaitEvent(t.Context(), pod, names.ReasonSplit)
			if err != nil || event.Type != corev1.EventTypeWarning {
				t.Errorf("no warning of the split set: %v %+v", err, event)
			}
		})
	}
}

func TestAnUrgentPodClearsAnIsland(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	kubectl(t, "create", "priorityclass", "urgent", "--value=1000")
	defer kubectl(t, "delete", "priorityclass", "urgent")
	survivors := []*corev1.Pod{
		create(t, lab.Pod("a", 1, lab.Holding(first.name, 0))),
		create(t, lab.Pod("b", 1, lab.Holding(first.name, 1))),
	}
	run(t, lab.Pod("victim", 2, lab.Holding(first.name, 4, 5)))

	pod := lab.Pod("urgent", 4, lab.WithPolicy(names.Require))
	pod.Spec.PriorityClassName = "urgent"
	if gpus := run(t, pod); gpus != right {
		t.Errorf("got GPUs %s, want %s", gpus, right)
	}
	for _, survivor := range survivors {
		if must(t, cluster.AwaitRunning(t.Context(), survivor)); survivor.DeletionTimestamp != nil {
			t.Errorf("%s was evicted too", survivor.Name)
		}
	}
}

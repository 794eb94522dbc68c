package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// keptPromise checks that the pod's containers together received exactly the GPUs of its annotation, and returns them.
func keptPromise(t *testing.T, pod *corev1.Pod) (gpus topology.Set) {
	t.Helper()
	var ids []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if len(c.Resources.Limits) > 0 {
			ids, gpus = append(ids, visible(t, pod, c.Name)...), gpus|received(t, pod, c.Name)
		}
	}
	slices.Sort(ids)
	promise := slices.Sorted(strings.SplitSeq(pod.Annotations[names.GPUsAnnotation], ","))
	if !slices.Equal(slices.Compact(ids), promise) {
		t.Errorf("%s received %v, and was promised %v", pod.Name, ids, promise)
	}
	return gpus
}

// distinct checks that the pods run on their promised GPUs, each within an island, and share none.
func distinct(t *testing.T, pods []*corev1.Pod) {
	t.Helper()
	used := map[string]topology.Set{}
	for _, pod := range pods {
		gpus := keptPromise(t, pod)
		if !inOneIsland(gpus) || used[pod.Spec.NodeName]&gpus != 0 {
			t.Errorf("%s got GPUs %s on %s, where others have %s",
				pod.Name, gpus, pod.Spec.NodeName, used[pod.Spec.NodeName])
		}
		used[pod.Spec.NodeName] |= gpus
	}
}

func TestABurstGetsWhatItWasPromised(t *testing.T) {
	onEachKubelet(t, "islands-16", func(t *testing.T, _ *node) {
		var pods []*corev1.Pod
		for i := range 40 {
			pods = append(pods, create(t, lab.Pod(fmt.Sprint("burst-", i), []int{1, 2, 1, 4, 1, 1, 2, 1, 1, 1}[i%10])))
			if i%10 == 0 {
				create(t, lab.Pod(fmt.Sprint("no-gpus-", i), 0))
			}
		}
		distinct(t, pods)
	})
}

// Left to itself the plugin would choose the lowest GPUs, so only following the promise passes.
func TestThePluginFollowsThePromise(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	pod := lab.Pod("promised", 2, lab.Holding(first.name, 5, 7))
	if got := run(t, pod); got != topology.SetOf(5, 7) {
		t.Errorf("got GPUs %s, want 5 and 7", got)
	}
}

func TestAForgedPromiseIsNotFollowed(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		if got := run(t, lab.Pod("forger", 2, lab.Forging(n.name, 3, 4))); got != topology.SetOf(0, 1) {
			t.Errorf("got GPUs %s, want 0 and 1", got)
		}
	})
}

func TestAllContainersOfAPodShareOneIsland(t *testing.T) {
	onEachKubelet(t, "islands-5", func(t *testing.T, _ *node) {
		// With half an island taken, a container served by itself would go to the other half.
		distinct(t, []*corev1.Pod{
			create(t, lab.Pod("half", 2)),
			create(t, lab.Pod("two-containers", 2, lab.WithContainer("second", 2))),
			create(t, lab.Pod("small-init", 4, lab.WithInit("init", 1))),
			create(t, lab.Pod("large-init", 2, lab.WithInit("init", 4))),
			create(t, lab.Pod("sidecar", 3, lab.WithSidecar("side", 1))),
		})
	})
}

func TestAStatefulSetReusesAName(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, _ *node) {
		pod, labels := lab.Pod("worker-0", 4), map[string]string{"app": "worker"}
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		must(t, cluster.Client.Create(t.Context(), &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "worker"},
			Spec: appsv1.StatefulSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
			},
		}))
		// Without its grace period, the old pod is still stopping when the kubelet admits the new one.
		for _, grace := range []int64{30, 0, 30} {
			old := pod.UID
			must(t, lab.Until(t.Context(), func() error {
				err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod)
				if err != nil || pod.UID != old {
					return err
				}
				return errors.New("the pod has not been replaced")
			}))
			distinct(t, []*corev1.Pod{pod})
			must(t, cluster.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(grace)))
		}
	})
}

func TestFinishedJobsGiveTheirGPUsBack(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		job := &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job"},
			Spec: batchv1.JobSpec{
				Completions: new(int32(4)), Parallelism: new(int32(4)), BackoffLimit: new(int32),
				Template: corev1.PodTemplateSpec{Spec: lab.Pod("", 4, script("")).Spec},
			},
		}
		must(t, cluster.Client.Create(t.Context(), job))
		kubectl(t, "wait", "--for=condition=Complete", "job/job", "--timeout=90s")
		var pods corev1.PodList
		must(t, cluster.Client.List(t.Context(), &pods, client.InNamespace("default")))
		for _, pod := range pods.Items {
			if got := n.readLog(&pod, "main").gpus; !inOneIsland(got) || got != promiseOf(&pod) {
				t.Errorf("%s got GPUs %s, and was promised %s", pod.Name, got, promiseOf(&pod))
			}
		}
		// The finished pods are still there, and the old kubelet still lists them.
		distinct(t, []*corev1.Pod{create(t, lab.Pod("a", 4)), create(t, lab.Pod("b", 4))})
	})
}

func TestATerminatingPodKeepsItsGPUsUntilItIsGone(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		stubborn := lab.Pod("stubborn", 2, lab.Holding(n.name, 0, 1), script("trap '' TERM; sleep 3600"))
		run(t, stubborn)
		run(t, lab.Pod("neighbour", 2, lab.Holding(n.name, 4, 5)))
		must(t, cluster.Client.Delete(t.Context(), stubborn, client.GracePeriodSeconds(3)))

		waiting := create(t, lab.Pod("waiting", 4))
		_, err := cluster.AwaitTurnedAway(t.Context(), waiting, "waiting for 4 NVLinked GPUs to come free")
		must(t, err)
		must(t, cluster.Client.Delete(t.Context(), stubborn, client.GracePeriodSeconds(0)))
		if gpus := keptPromise(t, waiting); gpus != left {
			t.Errorf("got GPUs %s, want %s", gpus, left)
		}
	})
}

// With the plugin paused, all pods are bound before the first is served.
func TestBypassingPodsTakeNoPromisedGPU(t *testing.T) {
	onEachKubelet(t, "islands-3", func(t *testing.T, n *node) {
		plugin := pluginPod(t, n)
		must(t, sendSignal(t.Context(), plugin, "plugin", "STOP"))
		forger := create(t, lab.Pod("forger", 2, lab.BoundTo(n.name)))
		stock := create(t, lab.Pod("stock", 2, lab.Through(corev1.DefaultSchedulerName)))
		awaitBound(t, stock)
		honest := create(t, lab.Pod("honest", 4, lab.WithPolicy(names.Require)))
		awaitBound(t, honest)
		promised := promiseOf(honest).Indexes()
		forged := inventory.MadeUpUUID(n.name, promised[0]) + "," + inventory.MadeUpUUID(n.name, promised[1])
		kubectl(t, "annotate", "pod", forger.Name, names.GPUsAnnotation+"="+forged)
		must(t, sendSignal(t.Context(), plugin, "plugin", "CONT"))

		used := keptPromise(t, honest)
		copycat := create(t, lab.Pod("copycat", 4, lab.Forging(n.name, promised...)))
		for _, pod := range []*corev1.Pod{forger, stock, copycat} {
			gpus := received(t, pod, "main")
			if !inOneIsland(gpus) || gpus&used != 0 {
				t.Errorf("%s got GPUs %s, with %s in use", pod.Name, gpus, used)
			}
			used |= gpus
		}
	})
}

func TestTwoSchedulersRaceForOneNode(t *testing.T) {
	use(t, map[*node]string{first: "islands-4"})
	extender, err := cluster.StartExtender(t.Context(), "rival-extender")
	must(t, err)
	defer extender.Kill()
	scheduler, err := cluster.StartScheduler(t.Context(), "rival", extender)
	must(t, err)
	defer scheduler.Kill()
	run(t, lab.Pod("warm-up", 4, lab.Through("rival")))

	// The two learn of their pods at the same moment, and neither knows what the other has reserved.
	kubectl(t, "cordon", first.name)
	var pods []*corev1.Pod
	for i := range 6 {
		scheduler := []string{names.Project, "rival"}[i%2]
		pod := create(t, lab.Pod(fmt.Sprint("racer-", i), 2, lab.WithPolicy(names.Require), lab.Through(scheduler)))
		_, err := cluster.AwaitTurnedAway(t.Context(), pod, "unschedulable")
		must(t, err)
		pods = append(pods, pod)
	}
	kubectl(t, "uncordon", first.name)
	used := left
	for _, pod := range pods {
		gpus := received(t, pod, "main")
		if t.Logf("%s was promised %s", pod.Name, promiseOf(pod)); !inOneIsland(gpus) || gpus&used != 0 {
			t.Errorf("%s got GPUs %s, with %s in use", pod.Name, gpus, used)
		}
		used |= gpus
	}
}

func TestARequirePodThatBypassesTheSchedulerNeverStartsSplit(t *testing.T) {
	use(t, map[*node]string{first: "bridged-pairs"})
	pod := create(t, lab.Pod("strict", 4, lab.BoundTo(first.name), lab.WithPolicy(names.Require)))
	must(t, cluster.AwaitPhase(t.Context(), pod, corev1.PodFailed, corev1.PodRunning))
	if pod.Status.Phase != corev1.PodFailed || !strings.Contains(pod.Status.Message, "policy is require") {
		t.Errorf("the pod is %s: %s", pod.Status.Phase, pod.Status.Message)
	}
	run(t, lab.Pod("next", 8))
}

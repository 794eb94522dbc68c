package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

type fault func(context.Context, *node) error

func TestABurstOutlivesAFault(t *testing.T) {
	for name, inject := range map[string]fault{
		"the extender is killed":     killExtender,
		"the scheduler fails over":   failOver,
		"the DaemonSet rolls":        rollPlugins,
		"the GPUTopology is deleted": deleteTopology,
	} {
		t.Run(name, func(t *testing.T) {
			use(t, map[*node]string{first: "islands-8"})
			var pods []*corev1.Pod
			recovered := make(chan error, 1)
			for i := range 16 {
				if i == 4 {
					go func() { recovered <- inject(t.Context(), first) }()
				}
				size := []int{2, 1, 4, 1}[i%4]
				pods = append(pods, create(t, lab.Pod(fmt.Sprint("burst-", i), size, lab.WithPolicy(names.Require))))
				// Pacing by the first binds spreads the burst over the start of the fault.
				if i%2 == 1 && i < 12 {
					must(t, cluster.AwaitRunning(t.Context(), pods[i-1]))
				}
			}
			must(t, <-recovered)
			distinct(t, pods)
		})
	}
}

func TestRestartsUnderRunningPodsLoseNothing(t *testing.T) {
	onEachKubelet(t, "islands-4", func(t *testing.T, n *node) {
		// The kubelet lists no GPU for this pod, so only the plugin's own record knows of them.
		unlisted := create(t, lab.Pod("unlisted", 0, lab.WithInit("init", 2), lab.Holding(n.name, 5, 6)))
		pods := []*corev1.Pod{unlisted, create(t, lab.Pod("running", 2, lab.WithInit("init", 4)))}
		distinct(t, pods)
		// Without its promise, the extender has only the plugin's word for it.
		kubectl(t, "annotate", "pod", unlisted.Name, names.GPUsAnnotation+"-")
		held := received(t, unlisted, "init")

		for i, inject := range []fault{restartKubelet, killPlugin, recreateNode} {
			must(t, inject(t.Context(), n))
			pod := create(t, lab.Pod(fmt.Sprint("after-", i), 2))
			pods = append(pods, pod)
			if keptPromise(t, pod)&held != 0 {
				t.Errorf("%s was promised a GPU of %s", pod.Name, held)
			}
		}
		must(t, cluster.AwaitHolder(t.Context(), unlisted))
		distinct(t, pods[1:])
		for _, pod := range pods {
			must(t, cluster.AwaitRunning(t.Context(), pod))
			if main := statusOf(pod, "main"); main.RestartCount > 0 || main.State.Running == nil {
				t.Errorf("%s was disturbed: %+v", pod.Name, pod.Status)
			}
		}
	})
}

func TestANodeGetsNoPodsWhileItsPluginIsDown(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	// The kubelet waits ten seconds before it starts a container that has crashed twice.
	must(t, cluster.Remove(t.Context(), pluginPod(t, first)))
	must(t, first.awaitServing(t.Context()))
	must(t, killPlugin(t.Context(), first))
	plugin := pluginPod(t, first)
	must(t, sendSignal(t.Context(), plugin, "plugin", "KILL"))
	must(t, lab.Until(t.Context(), func() error {
		if statusOf(pluginPod(t, first), "plugin").State.Running != nil {
			return errors.New("the kubelet has not reported the crash")
		}
		return nil
	}))
	pod := create(t, lab.Pod("pod", 4))
	_, err := cluster.AwaitTurnedAway(t.Context(), pod, "nodes are available")
	must(t, errors.Join(err, cluster.Remove(t.Context(), plugin)))
	distinct(t, []*corev1.Pod{pod})
}

func TestAdmissionNeedsNoAPIServer(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		run(t, lab.Pod("neighbour", 1))
		// The paused plugin holds the kubelet in the middle of the admission.
		plugin := pluginPod(t, n)
		must(t, sendSignal(t.Context(), plugin, "plugin", "STOP"))
		pod := lab.Pod("pod", 2, lab.WithContainer("second", 2), lab.WithPolicy(names.Require))
		pod.Spec.AutomountServiceAccountToken = new(false)
		create(t, pod)
		must(t, lab.Until(t.Context(), func() error {
			listing, err := kubelet.PodResources{Socket: n.hostPath("pod-resources/kubelet.sock")}.List(t.Context())
			if _, listed := listing[client.ObjectKeyFromObject(pod)]; !listed {
				return errors.Join(err, errors.New("the admission has not begun"))
			}
			return nil
		}))
		must(t, withAPIServerPaused(func() error {
			return errors.Join(sendSignal(t.Context(), plugin, "plugin", "CONT"), lab.Until(t.Context(), func() error {
				if got := n.readLog(pod, "main").gpus | n.readLog(pod, "second").gpus; got != right {
					return fmt.Errorf("the containers have printed GPUs %s", got)
				}
				return nil
			}))
		}))
		distinct(t, []*corev1.Pod{pod})
	})
}

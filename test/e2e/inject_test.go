package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// Each fault returns once the cluster has recovered from it.

func nodeNamed(name string) *node {
	nodes := []*node{first, second, other}
	return nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.name == name })]
}

func ownPods(ctx context.Context, component string, options ...client.ListOption) ([]corev1.Pod, error) {
	var pods corev1.PodList
	options = append(options, client.InNamespace(lab.Namespace), client.MatchingLabels{names.ComponentLabel: component})
	err := cluster.Client.List(ctx, &pods, options...)
	return pods.Items, err
}

func (n *node) pluginPod(ctx context.Context) (*corev1.Pod, error) {
	pods, err := ownPods(ctx, "plugin", client.MatchingFields{"spec.nodeName": n.name})
	if len(pods) != 1 {
		return nil, errors.Join(err, fmt.Errorf("%s has %d plugin pods", n.name, len(pods)))
	}
	return &pods[0], nil
}

// serving returns nil if the node's plugin serves and, if it is the chart's, its pod is known to run.
func (n *node) serving(ctx context.Context) error {
	if n != other {
		pod, err := n.pluginPod(ctx)
		if err != nil {
			return err
		}
		var report v1alpha1.GPUTopology
		err = cluster.Client.Get(ctx, client.ObjectKey{Name: n.name}, &report)
		if err != nil || report.Status.PluginPod != pod.UID ||
			pod.DeletionTimestamp != nil || statusOf(pod, "plugin").State.Running == nil {
			return errors.Join(err, fmt.Errorf("the plugin of %s does not run", n.name))
		}
	}
	return cluster.Serving(ctx, n.name)
}

func (n *node) awaitServing(ctx context.Context) error {
	return lab.Until(ctx, func() error { return n.serving(ctx) })
}

func statusOf(pod *corev1.Pod, container string) (status corev1.ContainerStatus) {
	for _, s := range pod.Status.ContainerStatuses {
		if s.Name == container {
			status = s
		}
	}
	return status
}

func sendSignal(ctx context.Context, pod *corev1.Pod, container, name string) error {
	id := strings.TrimPrefix(statusOf(pod, container).ContainerID, "containerd://")
	return nodeNamed(pod.Spec.NodeName).ctr(ctx, "tasks", "kill", "--signal", "SIG"+name, id)
}

// crash kills a container, and waits until the kubelet has started it again.
func crash(ctx context.Context, pod *corev1.Pod, container string) error {
	restarts := statusOf(pod, container).RestartCount
	if err := sendSignal(ctx, pod, container, "KILL"); err != nil {
		return err
	}
	return lab.Until(ctx, func() error {
		err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		status := statusOf(pod, container)
		if err == nil && (status.RestartCount == restarts || status.State.Running == nil) {
			err = fmt.Errorf("%s has not been restarted", container)
		}
		return err
	})
}

func leader(ctx context.Context) (pod *corev1.Pod, err error) {
	pod = &corev1.Pod{}
	return pod, lab.Until(ctx, func() error {
		var lease coordinationv1.Lease
		key := client.ObjectKey{Namespace: lab.Namespace, Name: names.Project}
		if err := cluster.Client.Get(ctx, key, &lease); err != nil {
			return err
		}
		name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
		err := cluster.Client.Get(ctx, client.ObjectKey{Namespace: lab.Namespace, Name: name}, pod)
		if err != nil || pod.DeletionTimestamp != nil ||
			statusOf(pod, "extender").State.Running == nil {
			return errors.Join(err, errors.New("no scheduler leads"))
		}
		return nil
	})
}

func killExtender(ctx context.Context, _ *node) error {
	pod, err := leader(ctx)
	if err != nil {
		return err
	}
	return crash(ctx, pod, "extender")
}

func failOver(ctx context.Context, _ *node) error {
	pod, err := leader(ctx)
	if err != nil {
		return err
	}
	if err := cluster.Remove(ctx, pod); err != nil {
		return err
	}
	_, err = leader(ctx)
	return errors.Join(err, rolledOut(ctx, "deployment/gpu-islands-scheduler"))
}

func killPlugin(ctx context.Context, n *node) error {
	pod, err := n.pluginPod(ctx)
	if err != nil {
		return err
	}
	return errors.Join(crash(ctx, pod, "plugin"), n.awaitServing(ctx))
}

func rollPlugins(ctx context.Context, _ *node) error {
	_, err := cluster.Kubectl(ctx, "--namespace", lab.Namespace, "rollout", "restart", "daemonset/gpu-islands-plugin")
	return errors.Join(err, rolledOut(ctx, "daemonset/gpu-islands-plugin"),
		first.awaitServing(ctx), second.awaitServing(ctx))
}

// restartKubelet calls meanwhile while the kubelet is down.
func (n *node) restartKubelet(ctx context.Context, meanwhile func() error) error {
	count := func() int { return strings.Count(n.kubelet.Log(), "Starting kubelet main sync loop") }
	starts := count()
	n.kubelet.Kill()
	if err := errors.Join(meanwhile(), n.kubelet.Start()); err != nil {
		return err
	}
	return n.kubelet.Await(ctx, func() error {
		if count() == starts {
			return errors.New("it has not started")
		}
		return nil
	})
}

func restartKubelet(ctx context.Context, n *node) error {
	return errors.Join(n.restartKubelet(ctx, func() error { return nil }), n.awaitServing(ctx))
}

// recreateNode restarts the kubelet, which registers its Node only when it starts.
func recreateNode(ctx context.Context, n *node) error {
	return errors.Join(n.restartKubelet(ctx, func() error {
		_, err := cluster.Kubectl(ctx, "delete", "node", n.name)
		return err
	}), n.awaitServing(ctx))
}

func deleteTopology(ctx context.Context, n *node) error {
	_, err := cluster.Kubectl(ctx, "delete", "gputopology", n.name, "--wait=false")
	return errors.Join(err, n.awaitServing(ctx))
}

// withAPIServerPaused calls meanwhile while the API server is stopped in its tracks.
func withAPIServerPaused(meanwhile func() error) error {
	server := cluster.APIServer
	return errors.Join(server.Signal(syscall.SIGSTOP), meanwhile(), server.Signal(syscall.SIGCONT))
}

func pauseAPIServer(context.Context, *node) error {
	return withAPIServerPaused(func() error {
		time.Sleep(3 * time.Second) // the length of the fault: more than the plugin's patience
		return nil
	})
}

package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/standin"
)

// Node is a kubelet stand-in with the real plugin.
type Node struct {
	*standin.Kubelet
	Plugin *Daemon
}

// StartKubelet adds a node that has no device plugin yet.
func (c *Cluster) StartKubelet(ctx context.Context, name string, labels map[string]string) (*standin.Kubelet, error) {
	kubelet, err := standin.Start(ctx, c.Clientset, name, labels, filepath.Join(c.Dir, name))
	if err == nil {
		c.OnStop(kubelet.Stop)
	}
	return kubelet, err
}

// StartPlugin runs the plugin for a node. It does not wait for it to be ready.
func (c *Cluster) StartPlugin(
	ctx context.Context, node, pluginDir, podResourcesSocket string, flags ...string,
) (*Daemon, error) {
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}
	return c.startDaemon(ctx, node+"-plugin", "device-plugin", "gpu-islands-plugin", bound,
		append(flags, "--node-name="+node, "--device-plugin-dir="+pluginDir,
			"--pod-resources-socket="+podResourcesSocket))
}

// AddNode adds an enabled node, runs the plugin there with the given flags, and waits until it can take GPU pods.
func (c *Cluster) AddNode(ctx context.Context, name string, labels map[string]string, flags ...string) (*Node, error) {
	all := map[string]string{names.EnabledLabel: "true"}
	maps.Copy(all, labels)
	kubelet, err := c.StartKubelet(ctx, name, all)
	if err != nil {
		return nil, err
	}
	plugin, err := c.StartPlugin(ctx, name, kubelet.PluginDir, kubelet.PodResourcesSocket, flags...)
	if err != nil {
		return nil, err
	}
	return &Node{Kubelet: kubelet, Plugin: plugin}, plugin.Await(ctx, func() error { return c.Serving(ctx, name) })
}

// Serving returns nil if the node's plugin serves, and the node's allocatable count agrees with it.
func (c *Cluster) Serving(ctx context.Context, name string) error {
	var report v1alpha1.GPUTopology
	var node corev1.Node
	key := client.ObjectKey{Name: name}
	if err := errors.Join(c.Client.Get(ctx, key, &report), c.Client.Get(ctx, key, &node)); err != nil {
		return err
	}
	allocatable := node.Status.Allocatable[names.GPUResource]
	healthy := len(report.Spec.GPUs) - len(report.Status.Unhealthy)
	agrees := len(report.Status.Shared) > 0 || int(allocatable.Value()) == healthy
	if report.Status.Phase != v1alpha1.PhaseServing || !agrees {
		return fmt.Errorf("the plugin of %s is %s with %d GPUs, of which %s are allocatable",
			name, report.Status.Phase, len(report.Spec.GPUs), &allocatable)
	}
	return nil
}

package lab

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// HandWritten returns a GPUTopology for a node that has no plugin to look after it.
func HandWritten(node, preset string) (*v1alpha1.GPUTopology, error) {
	inventory, err := inventory.File{Name: preset, Node: node}.Discover()
	if err != nil {
		return nil, err
	}
	return &v1alpha1.GPUTopology{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       v1alpha1.SpecOf(inventory.Topology),
		Status:     v1alpha1.GPUTopologyStatus{Phase: v1alpha1.PhaseServing},
	}, nil
}

// AwaitHolder waits until the plugin has published the pod as a holder.
func (c *Cluster) AwaitHolder(ctx context.Context, pod *corev1.Pod) error {
	return Until(ctx, func() error {
		var report v1alpha1.GPUTopology
		err := c.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &report)
		isPod := func(h v1alpha1.Holder) bool { return h.UID == pod.UID }
		if err == nil && !slices.ContainsFunc(report.Status.Holders, isPod) {
			err = fmt.Errorf("pod %s is not a holder", pod.Name)
		}
		return err
	})
}

// AwaitPhaseOf waits until the node's plugin has published a phase.
func (c *Cluster) AwaitPhaseOf(ctx context.Context, node string, phase v1alpha1.Phase) error {
	return Until(ctx, func() error {
		var report v1alpha1.GPUTopology
		err := c.Client.Get(ctx, client.ObjectKey{Name: node}, &report)
		if err == nil && report.Status.Phase != phase {
			err = fmt.Errorf("the plugin of %s is %s, not %s", node, report.Status.Phase, phase)
		}
		return err
	})
}

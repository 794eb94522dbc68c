package plugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

const (
	apiTimeout = 10 * time.Second
	// publishPause follows each round, so that a burst of changes is one write and the watch can show the last.
	publishPause = 50 * time.Millisecond
	firstRetry   = 250 * time.Millisecond
	lastRetry    = 8 * time.Second
)

// publish keeps the GPUTopology and the Node's keys equal to the plugin's state. It writes only when they differ.
func (p *Plugin) publish(ctx context.Context, api client.Client) {
	backOff, warnedOfNode := firstRetry, false
	for {
		var node *corev1.Node
		var published, wanted *v1alpha1.GPUTopology
		var marks marks
		changed := p.observe(func() {
			if node, published = p.node, p.published; node != nil {
				wanted, marks = p.report(), p.marks()
			}
		})

		var err error
		if node != nil {
			err = errors.Join(writeReport(ctx, api, published, wanted), writeMarks(ctx, api, node, marks))
		} else if !warnedOfNode {
			slog.Warn("the cluster has no such Node, so nothing is published; check --node-name", "node", p.config.NodeName)
		}
		warnedOfNode = node == nil

		var retry <-chan time.Time
		if err == nil {
			backOff = firstRetry
		} else if ctx.Err() == nil {
			// A conflict only means that our watch is behind.
			if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				slog.Error("publishing the node's GPUs", "error", err, "retryIn", backOff)
			}
			retry, backOff = time.After(backOff), min(2*backOff, lastRetry)
		}
		time.Sleep(publishPause)
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

func writeReport(ctx context.Context, api client.Client, published, wanted *v1alpha1.GPUTopology) (err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if published == nil {
		err = api.Create(ctx, wanted)
	} else if wanted.TypeMeta = published.TypeMeta; !equality.Semantic.DeepEqual(published, wanted) {
		err = api.Update(ctx, wanted)
	}
	if err != nil {
		return fmt.Errorf("writing the GPUTopology: %w", err)
	}
	return nil
}

func writeMarks(ctx context.Context, api client.Client, node *corev1.Node, m marks) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if wanted := m.on(node); !equality.Semantic.DeepEqual(node.ObjectMeta, wanted.ObjectMeta) {
		if err := api.Patch(ctx, wanted, client.MergeFrom(node)); err != nil {
			return fmt.Errorf("labelling the Node: %w", err)
		}
	}
	return nil
}

// withdraw removes all that the plugin has published, so that the extender takes the node for another plugin's.
func withdraw(ctx context.Context, api client.Client, node *corev1.Node) error {
	if err := writeMarks(ctx, api, node, marks{}); err != nil {
		return err
	}
	if err := api.Delete(ctx, &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the GPUTopology: %w", err)
	}
	slog.Info("removed the node's GPUTopology and labels")
	return nil
}

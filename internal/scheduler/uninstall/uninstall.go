// Package uninstall takes the project out of a cluster in an order that strands no pod which fits.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

const (
	// patience bounds each wait, so that a dead scheduler or an unreachable node cannot block the rest.
	patience     = time.Minute
	pollInterval = 500 * time.Millisecond
)

type remover struct {
	client.Client
	namespace string
}

// Run can be repeated after a failure. It leaves the CRD, and what helm removes afterwards.
func Run(ctx context.Context, api client.Client, namespace string) error {
	c := remover{api, namespace}
	for _, step := range []struct {
		doing string
		run   func(context.Context) error
	}{
		{"turning the webhook off", c.removeWebhook},
		{"letting waiting pods through", c.letPodsThrough},
		{"stopping the scheduler and the plugins", c.stopWorkloads},
		{"releasing the pods that still wait", c.releasePods},
		{"removing the nodes' labels, annotations and GPUTopologies", c.cleanNodes},
	} {
		slog.Info(step.doing)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	return nil
}

func (c remover) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.namespace, Name: name}
}

// await gives up with a warning.
func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, done)
	if wait.Interrupted(err) && ctx.Err() == nil {
		slog.Warn("going on without waiting any longer", "for", what)
		return nil
	}
	return err
}

func (c remover) removeWebhook(ctx context.Context) error {
	webhook := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: names.Project}}
	return client.IgnoreNotFound(c.Delete(ctx, webhook))
}

// stopWorkloads waits for their pods, which would put back what is removed next.
func (c remover) stopWorkloads(ctx context.Context) error {
	workloads := []client.Object{
		&appsv1.Deployment{ObjectMeta: c.named(names.Project + "-scheduler")},
		&appsv1.DaemonSet{ObjectMeta: c.named(names.Project + "-plugin")},
	}
	for _, workload := range workloads {
		err := c.Delete(ctx, workload, client.PropagationPolicy(metav1.DeletePropagationForeground))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	err := await(ctx, "the scheduler's and the plugin's pods to end", func(ctx context.Context) (bool, error) {
		for _, workload := range workloads {
			if err := c.Get(ctx, client.ObjectKeyFromObject(workload), workload); !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		return true, nil
	})
	lease := &coordinationv1.Lease{ObjectMeta: c.named(names.Project)}
	return errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, lease)))
}

func (c remover) cleanNodes(ctx context.Context) error {
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := c.List(ctx, nodes); err != nil {
		return err
	}
	isOurs := func(key, _ string) bool { return strings.HasPrefix(key, names.KeyPrefix) }
	for _, node := range nodes.Items {
		cleaned := node.DeepCopy()
		maps.DeleteFunc(cleaned.Labels, isOurs)
		maps.DeleteFunc(cleaned.Annotations, isOurs)
		if len(cleaned.Labels)+len(cleaned.Annotations) == len(node.Labels)+len(node.Annotations) {
			continue
		}
		if err := c.Patch(ctx, cleaned, client.MergeFrom(&node)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return client.IgnoreNotFound(c.DeleteAllOf(ctx, &v1alpha1.GPUTopology{}))
}

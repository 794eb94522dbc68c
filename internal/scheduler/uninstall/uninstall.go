// Package uninstall takes the project out of a cluster in an order that strands no pod which fits, and fails no Job.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// patience bounds a wait for pods, so that a dead scheduler or an unreachable node cannot block the rest.
	patience     = time.Minute
	pollInterval = 500 * time.Millisecond
)

type remover struct {
	client.Client
	namespace string
	// out gets the list of the pods that are left.
	out io.Writer
}

// Run can be repeated after a failure. It leaves the CRD, and what helm removes afterwards.
// It lists on standard output the pods that still name our scheduler.
func Run(ctx context.Context, api client.Client, namespace string) error {
	return remover{Client: api, namespace: namespace, out: os.Stdout}.run(ctx)
}

func (c remover) run(ctx context.Context) error {
	for _, step := range []struct {
		doing string
		run   func(context.Context) error
	}{
		// The switch stops the routing. The webhook stays for the allocations that were begun before it.
		{"letting waiting pods through", c.letPodsThrough},
		{"turning the webhook off", c.removeWebhook},
		{"stopping the scheduler and the plugins", c.stopWorkloads},
		{"releasing the pods that still wait", c.releasePods},
		{"removing the nodes' labels, annotations, conditions and GPUTopologies", c.cleanNodes},
		{"telling the pods that are left", c.reportStranded},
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

// await waits for a condition. After the limit, it gives up with a warning.
func await(ctx context.Context, what string, limit time.Duration, done wait.ConditionWithContextFunc) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, limit, true, done)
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

func (c remover) plugins() client.Object {
	return &appsv1.DaemonSet{ObjectMeta: c.named(names.Project + "-plugin")}
}

func (c remover) stopWorkloads(ctx context.Context) error {
	err := c.stop(ctx, &appsv1.Deployment{ObjectMeta: c.named(names.Project + "-scheduler")}, c.plugins())
	lease := &coordinationv1.Lease{ObjectMeta: c.named(names.Project)}
	return errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, lease)))
}

// stop deletes workloads, of which one is the plugins'. It waits for their pods, which would put back what is removed
// next, and then for the kubelets to notice.
func (c remover) stop(ctx context.Context, workloads ...client.Object) error {
	for _, workload := range workloads {
		err := c.Delete(ctx, workload, client.PropagationPolicy(metav1.DeletePropagationForeground))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	err := await(ctx, "the chart's pods to end", patience, func(ctx context.Context) (bool, error) {
		for _, workload := range workloads {
			if err := c.Get(ctx, client.ObjectKeyFromObject(workload), workload); !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	return c.awaitGPUsWithdrawn(ctx)
}

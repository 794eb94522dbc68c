package controller

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
)

// A wake-up can be lost while kube-scheduler is still busy with the pod, so it is repeated once. It is not
// repeated for ever, because one of kube-scheduler's own filters may be what stops the pod now.
const repeatAfter = 4 * time.Second

type wake struct {
	pod      placement.PodID
	cause    plan.Wake
	repeated bool
}

// wake changes one of the pod's annotations, which has kube-scheduler try it again at once.
func (c *Controller) wake(ctx context.Context, w wake) (reconcile.Result, error) {
	cause, wanted := c.latest.Load().Wake[w.pod]
	pod := c.cache.Snapshot().Pending[w.pod]
	if !wanted || cause != w.cause || pod == nil || pod.Binding {
		return reconcile.Result{}, nil
	}
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.RetryAnnotation, now)
	err := c.api.Client.Patch(ctx, gpupod.Reference(pod.Pod), client.RawPatch(types.MergePatchType, patch))
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("waking %s: %w", pod.Key(), err)
	}
	if !w.repeated {
		c.wakes.AddAfter(wake{w.pod, w.cause, true}, repeatAfter)
	}
	return reconcile.Result{}, nil
}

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
)

// A wake-up can be lost while kube-scheduler is still busy with the pod, so it is repeated once. It is not
// repeated for ever, because one of kube-scheduler's own filters may be what stops the pod now.
const repeatAfter = 4 * time.Second

type wake struct {
	pod placement.PodID
	// after is the pod's last attempt. A newer one shows that it has been woken.
	after    *placement.Attempt
	repeated bool
}

// wake changes one of the pod's annotations, which has kube-scheduler try it again at once.
func (a *actions) wake(ctx context.Context, w wake) (reconcile.Result, error) {
	pod := a.plan.Load().Wake[w.pod]
	if pod == nil || pod.Attempt != w.after {
		return reconcile.Result{}, nil
	}
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.RetryAnnotation, now)
	err := a.api.Client.Patch(ctx, gpupod.Reference(pod.Pod), client.RawPatch(types.MergePatchType, patch))
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("waking %s: %w", pod.Key(), err)
	}
	if !w.repeated {
		a.wakes.AddAfter(wake{w.pod, w.after, true}, repeatAfter)
	}
	return reconcile.Result{}, nil
}

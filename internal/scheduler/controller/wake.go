package controller

import (
	"context"
	"fmt"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// A wake-up can be lost while kube-scheduler is still busy with the pod, so it is repeated once. It is not
// repeated for ever, because one of kube-scheduler's own filters may be what stops the pod now.
const repeatAfter = 4 * time.Second

// gatherStalls spaces out the changes to the DeviceClass, since each has all pods that wait for devices tried again.
const gatherStalls = 3 * time.Second

type wake struct {
	pod      snapshot.PodID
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
	if err := c.touch(ctx, gpupod.Reference(pod.Pod)); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("waking %s: %w", pod.Key(), err)
	}
	if !w.repeated {
		c.wakes.AddAfter(wake{w.pod, w.cause, true}, repeatAfter)
	}
	return reconcile.Result{}, nil
}

// wakeStalled changes a DeviceClass. For a pod whose claims it could not allocate, kube-scheduler heeds that, and
// ignores the pod's annotations.
func (c *Controller) wakeStalled(ctx context.Context, _ wholeCluster) (reconcile.Result, error) {
	if !c.latest.Load().Stalled {
		return reconcile.Result{}, nil
	}
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: names.RetryClass}}
	if err := c.touch(ctx, class); err != nil {
		return reconcile.Result{}, fmt.Errorf("waking pods through the DeviceClass %s: %w", class.Name, err)
	}
	return reconcile.Result{}, nil
}

func (c *Controller) touch(ctx context.Context, object client.Object) error {
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.RetryAnnotation, now)
	return c.api.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
}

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

// setNomination replaces the one that a plan has seen, unless it has changed since.
func (a *actions) setNomination(planned *placement.Pending, next placement.Nomination) {
	a.cache.Update(planned.ID, func(p *placement.Pending) {
		if p.Nomination != planned.Nomination {
			return
		}
		// A replica that kube-scheduler does not call leaves the pod's status to the one that it does.
		if p.Nomination = next; next.Node == "" && p.Attempt != nil {
			a.withdrawals.Add(p.Pod)
		}
	})
}

// publish writes a nomination to the pod's status, where explain and the next extender find it.
// A user who may edit the pod cannot forge it there.
func (a *actions) publish(ctx context.Context, pod *placement.Pod, node string) error {
	return a.patchCondition(ctx, pod, fmt.Sprintf(`"status":"True","reason":%q,"message":%q,"lastTransitionTime":%q`,
		names.ReasonEvicting, node, time.Now().UTC().Format(time.RFC3339)))
}

// withdraw takes an ended nomination out of the pod's status.
func (a *actions) withdraw(ctx context.Context, pod *placement.Pod) (reconcile.Result, error) {
	if pending := a.cache.Snapshot().Pending[pod.ID]; pending == nil || pending.Nomination.Ours() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, a.patchCondition(ctx, pod, `"$patch":"delete"`)
}

func (a *actions) patchCondition(ctx context.Context, pod *placement.Pod, fields string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[{"type":%q,%s}]}}`,
		pod.ID, names.NominatedCondition, fields)
	merge := client.RawPatch(types.StrategicMergePatchType, patch)
	if err := a.api.Client.Status().Patch(ctx, gpupod.Reference(pod), merge); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the nomination of %s: %w", pod.Key(), err)
	}
	return nil
}

package extender

import (
	"context"
	"log/slog"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Allocate takes a claim as the extender's own kube-scheduler is about to store its first allocation. It returns the
// names of the devices that the results are to have instead, or none to leave them. An error fails the allocation,
// and so the pod's try.
func (e *Extender) Allocate(ctx context.Context, claim *resourcev1.ResourceClaim) (devices []string, err error) {
	if err := e.cache.Ready(); err != nil {
		if e.cache.PassThrough() {
			return nil, nil
		}
		return nil, err
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == names.DRADriver {
			e.planFor(result.Pool)
			break
		}
	}
	return review(ctx, claim, func() ([]string, error) { return e.cache.Allocate(claim) })
}

// Admit takes a first allocation whose devices the extender does not choose. An error fails the allocation.
// Other schedulers do not depend on the extender, so one that is not ready refuses nothing.
func (e *Extender) Admit(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	if !e.cache.KnowsAllocations() {
		return nil
	}
	_, err := review(ctx, claim, func() ([]string, error) { return nil, e.cache.Admit(claim) })
	return err
}

// Join takes a claim as anyone is about to reserve it for a further pod. An error fails that pod's try.
func (e *Extender) Join(claim *resourcev1.ResourceClaim) error {
	if !e.cache.KnowsAllocations() {
		return nil
	}
	return e.cache.Join(claim)
}

// review asks the cache about an allocation once its watches have caught up, and logs a refusal.
func review(ctx context.Context, claim *resourcev1.ResourceClaim, ask func() ([]string, error)) ([]string, error) {
	devices, err := catchingUp(ctx, ask)
	if err != nil {
		slog.Info("allocation refused", "claim", claim.Namespace+"/"+claim.Name, "error", err)
	}
	return devices, err
}

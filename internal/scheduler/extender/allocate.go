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
	devices, err = catchingUp(ctx, func() ([]string, error) { return e.cache.Allocate(claim) })
	return devices, logRefusal(claim, err)
}

// Admit takes a first allocation whose devices the extender does not choose. An error fails the allocation.
func (e *Extender) Admit(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	return e.checkWrite(ctx, claim, e.cache.Admit)
}

// Join takes a claim as anyone is about to reserve it for a further pod. An error fails that pod's try.
func (e *Extender) Join(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	return e.checkWrite(ctx, claim, e.cache.Join)
}

// checkWrite gives the watch a moment to show a claim's pod, and then goes by what is known. Other schedulers do not
// depend on the extender, so nothing is refused only because that is behind or not ready.
func (e *Extender) checkWrite(
	ctx context.Context, claim *resourcev1.ResourceClaim, check func(*resourcev1.ResourceClaim) error,
) error {
	if !e.cache.KnowsAllocations() {
		return nil
	}
	awaitWatches(ctx, func() bool { return !e.cache.LacksConsumer(claim) })
	return logRefusal(claim, check(claim))
}

func logRefusal(claim *resourcev1.ResourceClaim, err error) error {
	if err != nil {
		slog.Info("allocation refused", "claim", claim.Namespace+"/"+claim.Name, "error", err)
	}
	return err
}

package extender

import (
	"context"
	"log/slog"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Allocate takes a claim as kube-scheduler is about to store its first allocation. It returns the names of the devices
// that the results are to have instead, or none to leave them. An error fails the allocation, and so the pod's try.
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
	if devices, err = catchingUp(ctx, func() ([]string, error) { return e.cache.Allocate(claim) }); err != nil {
		slog.Info("allocation refused", "claim", claim.Namespace+"/"+claim.Name, "error", err)
	}
	return devices, err
}

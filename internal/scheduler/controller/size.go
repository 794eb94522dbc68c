package controller

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// sizeLasts is how long a gang's size is taken for true. Its source is read and not watched, since it is needed only
// while a pod is pending, and its CRD may be missing.
const sizeLasts = 30 * time.Second

func needsReading(s *snapshot.Snapshot, of *snapshot.Membership) bool {
	return of != nil && of.Size == 0 && (s.Gangs[of.ID] == nil || s.Now.Sub(s.Gangs[of.ID].SizeRead) > sizeLasts)
}

// ReadSize reads that of a gang for one of kube-scheduler's calls, if need be. If that fails, the pod waits.
func (c *Controller) ReadSize(ctx context.Context, of snapshot.Membership) {
	ctx, cancel := context.WithTimeout(ctx, planWait)
	defer cancel()
	_, _ = c.readSize(ctx, of) // the work queue tries again, and logs the error
}

func (c *Controller) readSize(ctx context.Context, of snapshot.Membership) (reconcile.Result, error) {
	if !needsReading(c.cache.Snapshot(), &of) {
		return reconcile.Result{}, nil
	}
	source, size := of.Source, 1
	version, _ := schema.ParseGroupVersion(source.APIVersion) // the API server has checked it
	resource := c.objects.Resource(version.WithResource(source.Resource)).Namespace(source.Namespace)
	object, err := resource.Get(ctx, source.Name, metav1.GetOptions{})
	switch {
	case err == nil:
		size, err = gpupod.GangSize(source, object)
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return reconcile.Result{}, fmt.Errorf("reading the size of the gang %s: %w", of.ID, err)
	}
	if err != nil {
		slog.Warn("a gang's size is unknown, so its pods are placed one by one", "gang", of.ID, "error", err)
		size = 1
	}
	c.cache.SetGangSize(of, size)
	return reconcile.Result{}, nil
}

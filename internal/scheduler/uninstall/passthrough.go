package uninstall

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// letPodsThrough returns once no pod waits for us: each has been admitted, or does not fit anywhere.
func (c remover) letPodsThrough(ctx context.Context) error {
	defaults := &corev1.ConfigMap{ObjectMeta: c.named(names.DefaultsConfigMap)}
	if err := c.Get(ctx, client.ObjectKeyFromObject(defaults), defaults); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := c.protectJobs(ctx, defaults.Data["policy"]); err != nil {
		return err
	}
	patch := []byte(`{"metadata":{"annotations":{"` + names.PassThroughAnnotation + `":"true"}}}`)
	if err := c.Patch(ctx, defaults, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return await(ctx, "pods to be scheduled", patience, func(ctx context.Context) (bool, error) {
		waiting, err := c.pending(ctx, needsUs)
		return len(waiting) == 0, err
	})
}

// protectJobs stops the plugins first if a Job's pod waits that may have the policy require. With placement off, that
// pod would be bound to split GPUs. Our plugin would refuse it, and the Job would count a failure.
func (c remover) protectJobs(ctx context.Context, defaultPolicy string) error {
	nodes, err := c.servedNodes(ctx)
	if err != nil {
		return err
	}
	atRisk, err := c.pending(ctx, func(pod *corev1.Pod) bool {
		requires := func(node *corev1.Node) bool {
			policy := cmp.Or(pod.Annotations[names.PolicyAnnotation], node.Labels[names.PolicyLabel], defaultPolicy)
			return names.Policy(policy) == names.Require
		}
		waitsForLinks := pod.Spec.NodeName == "" && gpupod.GPUs(pod) > 1 && needsUs(pod)
		return waitsForLinks && gpupod.Job(pod) != nil && slices.ContainsFunc(nodes, requires)
	})
	if err != nil || len(atRisk) == 0 {
		return err
	}
	slog.Warn("stopping the plugins first, since they would fail a Job's pod whose policy is require",
		"pod", client.ObjectKeyFromObject(atRisk[0]).String())
	return c.stop(ctx, c.plugins())
}

// pending returns the pods in the phase Pending that match, and are not being deleted.
func (c remover) pending(ctx context.Context, matches func(*corev1.Pod) bool) (pods []*corev1.Pod, err error) {
	err = daemon.EachItem(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil && matches(pod) {
			pod.ManagedFields = nil
			pods = append(pods, pod)
		}
	}, client.MatchingFields{"status.phase": string(corev1.PodPending)})
	return pods, err
}

// needsUs reports whether a pending pod may yet be started by our scheduler or our plugin.
func needsUs(pod *corev1.Pod) bool {
	condition, unschedulable := gpupod.Unschedulable(pod)
	switch {
	case pod.Spec.NodeName != "":
		return gpupod.UsesDevices(pod) && pod.Status.StartTime == nil
	case unschedulable:
		return strings.Contains(condition.Message, names.MessagePrefix)
	}
	_, wasTold := gpupod.Stranded(pod)
	return pod.Spec.SchedulerName == names.Project && len(pod.Spec.SchedulingGates) == 0 && !wasTold
}

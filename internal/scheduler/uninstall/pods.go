package uninstall

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// replacers make a new pod for one that is deleted, and count that as no failure.
var replacers = []string{"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"}

func (c remover) pending(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.List(ctx, &list, client.MatchingFields{"status.phase": string(corev1.PodPending)})
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// letPodsThrough returns once no pod waits for us: each has been admitted, or does not fit anywhere.
func (c remover) letPodsThrough(ctx context.Context) error {
	if err := c.switchToPassThrough(ctx); err != nil {
		return err
	}
	return await(ctx, "pods to be scheduled", func(ctx context.Context) (bool, error) {
		pending, err := c.pending(ctx)
		return !slices.ContainsFunc(pending, needsUs), err
	})
}

func needsUs(pod corev1.Pod) bool {
	condition, unschedulable := gpupod.Unschedulable(&pod)
	switch {
	case pod.Spec.NodeName != "":
		return gpupod.UsesDevices(&pod) && pod.Status.StartTime == nil
	case unschedulable:
		return strings.Contains(condition.Message, names.MessagePrefix)
	}
	return pod.Spec.SchedulerName == names.Project && len(pod.Spec.SchedulingGates) == 0
}

// releasePods deals with those that name a scheduler which is now gone. One is deleted only if the webhook
// gave it that name and a controller replaces it, so that its successor goes to the default scheduler.
func (c remover) releasePods(ctx context.Context) error {
	pending, err := c.pending(ctx)
	for _, pod := range pending {
		if pod.Spec.NodeName != "" || pod.Spec.SchedulerName != names.Project {
			continue
		}
		if owner := metav1.GetControllerOf(&pod); owner != nil && slices.Contains(replacers, owner.Kind) && pod.Annotations[names.RoutedAnnotation] != "" {
			slog.Info("deleting a waiting pod, which its controller replaces", "pod", client.ObjectKeyFromObject(&pod))
			err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})))
			continue
		}
		const message = "The scheduler " + names.Project + " has been uninstalled, so this pod will never start. Create it again without that schedulerName"
		slog.Warn(message, "pod", client.ObjectKeyFromObject(&pod))
		// A recorder would lose what it has queued when the process ends.
		if err := c.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: names.Project + "-"},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Type:           corev1.EventTypeWarning, Reason: names.ReasonStranded, Message: message,
			Source: corev1.EventSource{Component: names.Project + "-uninstall"}, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		}); err != nil {
			slog.Warn("telling a pod", "pod", client.ObjectKeyFromObject(&pod), "error", err)
		}
	}
	return err
}

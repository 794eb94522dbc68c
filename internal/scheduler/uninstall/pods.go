package uninstall

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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
	defaults := &corev1.ConfigMap{ObjectMeta: c.named(names.DefaultsConfigMap)}
	patch := []byte(`{"metadata":{"annotations":{"` + names.PassThroughAnnotation + `":"true"}}}`)
	if err := c.Patch(ctx, defaults, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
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
		log, owner := slog.With("pod", client.ObjectKeyFromObject(&pod)), metav1.GetControllerOf(&pod)
		if owner != nil && slices.Contains(replacers, owner.Kind) && pod.Annotations[names.RoutedAnnotation] != "" {
			log.Info("deleting a waiting pod, which its controller replaces")
			err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})))
			continue
		}
		log.Warn(stranded)
		// A recorder would lose what it has queued when the process ends.
		if err := c.Create(ctx, strandedEvent(pod)); err != nil {
			log.Warn("telling a pod", "error", err)
		}
	}
	return err
}

const stranded = "The scheduler " + names.Project + " has been uninstalled, so this pod will never start. " +
	"Create it again without that schedulerName"

func strandedEvent(pod corev1.Pod) *corev1.Event {
	about := corev1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: names.Project + "-"},
		Source:     corev1.EventSource{Component: names.Project + "-uninstall"},
		Type:       corev1.EventTypeWarning, Reason: names.ReasonStranded, Message: stranded,
		InvolvedObject: about, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}
}

// Package uninstall takes the project out of a cluster in an order that strands no pod which fits.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

const (
	// patience bounds each wait, so that a dead scheduler or an unreachable node cannot block the rest.
	patience     = time.Minute
	pollInterval = 500 * time.Millisecond
)

type remover struct {
	client.Client
	namespace string
}

// Run can be repeated after a failure. It leaves the CRD, and what helm removes afterwards.
func Run(ctx context.Context, api client.Client, namespace string) error {
	c := remover{api, namespace}
	for _, step := range []struct {
		doing string
		run   func(context.Context) error
	}{
		// The switch stops the routing. The webhook stays for the allocations that were begun before it.
		{"letting waiting pods through", c.letPodsThrough},
		{"turning the webhook off", c.removeWebhook},
		{"stopping the scheduler and the plugins", c.stopWorkloads},
		{"releasing the pods that still wait", c.releasePods},
		{"removing the nodes' labels, annotations, conditions and GPUTopologies", c.cleanNodes},
	} {
		slog.Info(step.doing)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	return nil
}

func (c remover) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.namespace, Name: name}
}

// await gives up with a warning.
func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, done)
	if wait.Interrupted(err) && ctx.Err() == nil {
		slog.Warn("going on without waiting any longer", "for", what)
		return nil
	}
	return err
}

func (c remover) removeWebhook(ctx context.Context) error {
	webhook := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: names.Project}}
	return client.IgnoreNotFound(c.Delete(ctx, webhook))
}

// stopWorkloads waits for their pods, which would put back what is removed next.
func (c remover) stopWorkloads(ctx context.Context) error {
	workloads := []client.Object{
		&appsv1.Deployment{ObjectMeta: c.named(names.Project + "-scheduler")},
		&appsv1.DaemonSet{ObjectMeta: c.named(names.Project + "-plugin")},
	}
	for _, workload := range workloads {
		err := c.Delete(ctx, workload, client.PropagationPolicy(metav1.DeletePropagationForeground))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	err := await(ctx, "the scheduler's and the plugin's pods to end", func(ctx context.Context) (bool, error) {
		for _, workload := range workloads {
			if err := c.Get(ctx, client.ObjectKeyFromObject(workload), workload); !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		return true, nil
	})
	lease := &coordinationv1.Lease{ObjectMeta: c.named(names.Project)}
	return errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, lease)))
}

func (c remover) cleanNodes(ctx context.Context) error {
	nodes := &corev1.NodeList{}
	if err := c.List(ctx, nodes); err != nil {
		return err
	}
	isOurs := func(key, _ string) bool { return strings.HasPrefix(key, names.KeyPrefix) }
	for _, node := range nodes.Items {
		if err := c.removeCondition(ctx, &node); client.IgnoreNotFound(err) != nil {
			return err
		}
		cleaned := node.DeepCopy()
		maps.DeleteFunc(cleaned.Labels, isOurs)
		maps.DeleteFunc(cleaned.Annotations, isOurs)
		if len(cleaned.Labels)+len(cleaned.Annotations) == len(node.Labels)+len(node.Annotations) {
			continue
		}
		if err := c.Patch(ctx, cleaned, client.MergeFrom(&node)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return client.IgnoreNotFound(c.DeleteAllOf(ctx, &v1alpha1.GPUTopology{}))
}

func (c remover) removeCondition(ctx context.Context, node *corev1.Node) error {
	cleaned, isOurs := node.DeepCopy(), func(c corev1.NodeCondition) bool { return c.Type == names.FaultyCondition }
	if !slices.ContainsFunc(node.Status.Conditions, isOurs) {
		return nil
	}
	cleaned.Status.Conditions = slices.DeleteFunc(cleaned.Status.Conditions, isOurs)
	return c.Status().Patch(ctx, cleaned, client.StrategicMergeFrom(node))
}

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

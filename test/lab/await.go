package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// AwaitRunning waits until the pod runs, and updates it. A pod that has failed is an error at once.
func (c *Cluster) AwaitRunning(ctx context.Context, pod *corev1.Pod) error {
	err := c.AwaitPhase(ctx, pod, corev1.PodRunning, corev1.PodFailed)
	if err != nil || pod.Status.Phase == corev1.PodRunning {
		return err
	}
	return fmt.Errorf("pod %s failed: %s %s", pod.Name, pod.Status.Reason, pod.Status.Message)
}

// AwaitPhase waits until the pod is in one of the phases, and updates it.
func (c *Cluster) AwaitPhase(ctx context.Context, pod *corev1.Pod, phases ...corev1.PodPhase) error {
	return Until(ctx, func() error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		if err != nil || slices.Contains(phases, pod.Status.Phase) {
			return err
		}
		return fmt.Errorf("pod %s is %s on node %q: %+v %+v",
			pod.Name, pod.Status.Phase, pod.Spec.NodeName, pod.Status.Conditions, pod.Status.ContainerStatuses)
	})
}

// AwaitBound waits until the pod has a node, and updates it.
func (c *Cluster) AwaitBound(ctx context.Context, pod *corev1.Pod) error {
	return Until(ctx, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || pod.Spec.NodeName != "" {
			return err
		}
		return fmt.Errorf("%s is not bound: %+v", pod.Name, pod.Status.Conditions)
	})
}

// AwaitTurnedAway waits until the pod's status gives a reason that holds the words, and returns it.
// A pod that is bound instead is an error at once.
func (c *Cluster) AwaitTurnedAway(ctx context.Context, pod *corev1.Pod, words string) (reason string, err error) {
	err = Until(ctx, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		condition, _ := gpupod.Unschedulable(pod)
		if reason = condition.Message; !strings.Contains(reason, words) && pod.Spec.NodeName == "" {
			return fmt.Errorf("pod %s says %q, not %q", pod.Name, reason, words)
		}
		return nil
	})
	if pod.Spec.NodeName != "" {
		return "", fmt.Errorf("pod %s was bound to %s, and not turned away with %q", pod.Name, pod.Spec.NodeName, words)
	}
	return reason, err
}

// AwaitParked waits until the pod has been told its place, and kube-scheduler has tried it as it is now.
// Each write to a pod that an extender refused is followed by another try.
func (c *Cluster) AwaitParked(ctx context.Context, pod *corev1.Pod) error {
	return Until(ctx, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		if pod.Annotations[names.QueueAnnotation] == "" {
			return fmt.Errorf("%s has not been told its place", pod.Name)
		}
		var events corev1.EventList
		err := c.Client.List(ctx, &events, client.MatchingFields{
			"involvedObject.uid": string(pod.UID), "involvedObject.resourceVersion": pod.ResourceVersion,
		})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("kube-scheduler has not tried %s since it last changed", pod.Name)
		}
		return err
	})
}

// Remove deletes pods, and waits until they are gone.
func (c *Cluster) Remove(ctx context.Context, pods ...*corev1.Pod) error {
	for _, pod := range pods {
		if err := c.Client.Delete(ctx, pod); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return Until(ctx, func() error {
		for _, pod := range pods {
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{}); !apierrors.IsNotFound(err) {
				return errors.Join(err, fmt.Errorf("pod %s is not gone", pod.Name))
			}
		}
		return nil
	})
}

// AwaitEvent waits for an Event about the object whose message holds all the words, and returns it.
func (c *Cluster) AwaitEvent(
	ctx context.Context, about client.Object, reason string, words ...string,
) (event corev1.Event, err error) {
	err = Until(ctx, func() error {
		var events corev1.EventList
		matching := client.MatchingFields{"involvedObject.uid": string(about.GetUID()), "reason": reason}
		if err := c.Client.List(ctx, &events, matching); err != nil {
			return err
		}
		var messages []string
		for _, event = range events.Items {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(event.Message, word) }) {
				return nil
			}
			messages = append(messages, event.Message)
		}
		return fmt.Errorf("no %s Event for %s with %q, only %q", reason, about.GetName(), words, messages)
	})
	return event, err
}

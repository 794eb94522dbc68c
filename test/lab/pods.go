package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

// Image is the workload's image. Only the tests on real kubelets build it.
const Image = "lab.invalid/workload:1"

// Container returns a container that asks for GPUs.
func Container(name string, gpus int) corev1.Container {
	container := corev1.Container{Name: name, Image: Image, ImagePullPolicy: corev1.PullNever}
	if gpus > 0 {
		container.Resources.Limits = amount(names.GPUResource, int64(gpus))
	}
	return container
}

func amount(name corev1.ResourceName, count int64) corev1.ResourceList {
	return corev1.ResourceList{name: *resource.NewQuantity(count, resource.DecimalSI)}
}

// PodOption changes a pod.
type PodOption func(*corev1.Pod)

// Pod returns a pod for the project's scheduler, with one container named main.
func Pod(name string, gpus int, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: corev1.PodSpec{
			SchedulerName: names.Project,
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{Container("main", gpus)},
		},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Annotated sets an annotation.
func Annotated(key, value string) PodOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// WithPolicy sets the pod's policy.
func WithPolicy(policy names.Policy) PodOption {
	return Annotated(names.PolicyAnnotation, string(policy))
}

// InGroup sets the pod's group.
func InGroup(name string) PodOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, names.GroupLabel, name) }
}

// On limits the pod to the named nodes.
func On(nodes ...string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: NodesNamed(nodes...),
		}}
	}
}

// NodesNamed selects nodes by host name.
func NodesNamed(nodes ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes},
		},
	}}}
}

// UnroutedLabel keeps a pod from the webhook, where the chart is installed with a selector for that.
const UnroutedLabel = "lab.invalid/unrouted"

// Through names the pod's scheduler, and keeps the webhook from changing that.
func Through(scheduler string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.SchedulerName = scheduler
		metav1.SetMetaDataLabel(&pod.ObjectMeta, UnroutedLabel, "")
	}
}

// Plain makes it a pod that knows nothing of the project.
func Plain(pod *corev1.Pod) { pod.Spec.SchedulerName = "" }

// Holding binds the pod to a node whose GPUs come from a file, with a promise of these GPUs.
func Holding(node string, gpus ...int) PodOption {
	var uuids []string
	for _, i := range gpus {
		uuids = append(uuids, inventory.MadeUpUUID(node, i))
	}
	return func(pod *corev1.Pod) {
		BoundTo(node)(pod)
		Annotated(names.GPUsAnnotation, strings.Join(uuids, ","))(pod)
	}
}

// BoundTo bypasses the scheduler.
func BoundTo(node string) PodOption { return func(pod *corev1.Pod) { pod.Spec.NodeName = node } }

// WithCPUs makes the main container ask for CPUs.
func WithCPUs(cpus int64) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = amount(corev1.ResourceCPU, cpus)
	}
}

// Asking makes the main container ask for another resource, such as a MIG profile.
func Asking(name corev1.ResourceName, count int64) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = amount(name, count)
	}
}

// WithContainer adds a container.
func WithContainer(name string, gpus int) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.Containers = append(pod.Spec.Containers, Container(name, gpus)) }
}

// WithInit adds an init container that prints its environment and ends.
func WithInit(name string, gpus int) PodOption {
	return func(pod *corev1.Pod) {
		container := Container(name, gpus)
		container.Command = []string{"env"}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
}

// WithSidecar adds an init container that keeps running.
func WithSidecar(name string, gpus int) PodOption {
	return func(pod *corev1.Pod) {
		container := Container(name, gpus)
		container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
}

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

// AwaitParked waits until kube-scheduler has tried the pod as it is now, and found nothing new to write.
// Each write to a pod that an extender refused is followed by another try.
func (c *Cluster) AwaitParked(ctx context.Context, pod *corev1.Pod) error {
	return Until(ctx, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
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

package lab

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// promising is a client that gives the pods of [Holding] their node and their promise through a Binding.
type promising struct{ client.Client }

func (c promising) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || pod.Spec.NodeName == "" || gpupod.Promise(pod) == nil {
		return c.Client.Create(ctx, object, options...)
	}
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	binding := &corev1.Binding{ObjectMeta: meta, Target: corev1.ObjectReference{Kind: "Node", Name: pod.Spec.NodeName}}
	binding.Annotations = map[string]string{names.GPUsAnnotation: pod.Annotations[names.GPUsAnnotation]}
	delete(pod.Annotations, names.GPUsAnnotation)
	pod.Spec.NodeName, pod.Spec.SchedulerName = "", "by-hand"
	if err := c.Client.Create(ctx, pod, options...); err != nil {
		return err
	}
	pod.Spec.NodeName = binding.Target.Name
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, names.GPUsAnnotation, binding.Annotations[names.GPUsAnnotation])
	return c.SubResource("binding").Create(ctx, &corev1.Pod{ObjectMeta: meta}, binding)
}

package lab

import (
	"context"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// RegisterWebhook creates the chart's webhook configuration with these helm flags, pointed at a free
// address on loopback. It returns the flag that makes an extender serve there.
func (c *Cluster) RegisterWebhook(ctx context.Context, flags ...string) (extenderFlag string, err error) {
	address, addressErr := c.FreeAddress()
	objects, err := c.Render(ctx, append(flags, "--show-only=templates/webhook.yaml")...)
	if err := errors.Join(addressErr, err); err != nil {
		return "", err
	}
	var registration registrationv1.MutatingWebhookConfiguration
	object := objects[len(objects)-1].Object
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, &registration); err != nil {
		return "", err
	}
	for i := range registration.Webhooks {
		target := &registration.Webhooks[i].ClientConfig
		path := ptr.Deref(target.Service.Path, "")
		*target = registrationv1.WebhookClientConfig{URL: new("https://" + address + path)}
	}
	return "--webhook-bind-address=" + address, c.Client.Create(ctx, &registration)
}

// AwaitRouting waits until a plain GPU pod in the namespace would be sent to the project's
// scheduler or, with false, would not.
func (c *Cluster) AwaitRouting(ctx context.Context, namespace string, want bool) error {
	return Until(ctx, func() error {
		pod := Pod("probe", 1, Plain)
		pod.Namespace = namespace
		err := c.Client.Create(ctx, pod, client.DryRunAll)
		if err != nil || (pod.Spec.SchedulerName == names.Project) == want {
			return err
		}
		return fmt.Errorf("a pod in %s would go to %s", namespace, pod.Spec.SchedulerName)
	})
}

package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Argo CD applies the output of helm template, wave by wave.
func TestWithoutHelmTheModeChangesOnlyFromObserve(t *testing.T) {
	namespace := unique("synced")
	kubectl(t, "create", "namespace", namespace)
	render := func(mode string) []*unstructured.Unstructured {
		objects, err := cluster.Render(t.Context(), "--namespace", namespace, "--set=mode="+mode)
		must(t, err)
		return objects
	}
	firstWaves := map[string]*unstructured.Unstructured{}
	for _, mode := range []string{"observe", "extender", "scheduler"} {
		for _, object := range render(mode) {
			switch {
			case strings.HasPrefix(object.GetAnnotations()["argocd.argoproj.io/sync-wave"], "-"):
				if object.GetName() != names.DefaultsConfigMap {
					t.Fatalf("%s is applied before the mode is checked", object.GetName())
				}
				firstWaves[mode] = object
			case mode == "scheduler" && object.GetName() == "gpu-islands-mode":
				must(t, cluster.Client.Create(t.Context(), object))
				t.Cleanup(func() { must(t, cluster.Client.Delete(context.Background(), object)) })
			}
		}
	}
	sync := func(mode string, options ...client.UpdateOption) error {
		return cluster.Client.Update(t.Context(), firstWaves[mode].DeepCopy(), options...)
	}
	must(t, cluster.Client.Create(t.Context(), firstWaves["observe"].DeepCopy()))
	t.Cleanup(func() { must(t, cluster.Client.Delete(context.Background(), firstWaves["observe"])) })
	must(t, sync("scheduler"))
	for _, mode := range []string{"observe", "extender"} {
		until(t, func() error {
			err := sync(mode, client.DryRunAll)
			if !strings.Contains(fmt.Sprint(err), "uninstall gpu-islands first") {
				return fmt.Errorf("the change to %s is not refused: %w", mode, err)
			}
			return nil
		})
	}
	must(t, sync("scheduler"))

	// helm's rollback passes, and so does the way out of observe.
	kubectl(t, "annotate", "configmap", "--namespace", namespace, names.DefaultsConfigMap,
		"meta.helm.sh/release-name=a")
	must(t, sync("observe"))
	must(t, sync("extender"))
}

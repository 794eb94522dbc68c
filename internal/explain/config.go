package explain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const theConfigMap = "the ConfigMap " + names.DefaultsConfigMap

// Installations returns the ConfigMap that each installation of the chart has.
func Installations(ctx context.Context, api client.Client) ([]corev1.ConfigMap, error) {
	var found corev1.ConfigMapList
	if err := api.List(ctx, &found, client.MatchingFields{"metadata.name": names.DefaultsConfigMap}); err != nil {
		return nil, ReadError(theConfigMap, err)
	}
	return found.Items, nil
}

// Observes reports whether an installation has no extender.
func Observes(installation *corev1.ConfigMap) bool { return installation.Data["mode"] == "observe" }

func installation(ctx context.Context, api client.Client) (*corev1.ConfigMap, error) {
	found, err := Installations(ctx, api)
	if err == nil && len(found) != 1 {
		err = ReadError(theConfigMap, fmt.Errorf("the cluster has %d of that name", len(found)))
	}
	if err != nil {
		return nil, err
	}
	return &found[0], nil
}

// readConfig returns the extender's settings, and where they are from.
// If it cannot, it returns the built-in ones and says so.
func readConfig(ctx context.Context, api client.Client) (config cache.Config, from *corev1.ConfigMap, _ []string) {
	from, err := installation(ctx, api)
	if err == nil {
		config, err = cache.ParseConfig(from)
	}
	switch {
	case err != nil:
		warning := fmt.Sprintf("assuming the default policy auto and the default limits on waiting: %v", err)
		return cache.Config{Settings: snapshot.DefaultSettings}, nil, []string{warning}
	case Observes(from):
		return config, from, []string{"the chart's mode is observe, so nothing applies these verdicts"}
	case config.PassThrough:
		return config, from, []string{"the pass-through switch is on, so the extender applies none of these verdicts"}
	}
	return config, from, nil
}

package cli

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/explain"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func (a *app) restConfig() (*rest.Config, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	return config, nil
}

func (a *app) connect() (client.Client, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	return daemon.NewClient(config)
}

func (a *app) namespace() (string, error) {
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// readCluster reads the named node or, if the name is empty, all of them. It leaves out the extender's settings.
func (a *app) readCluster(ctx context.Context, node string) (*explain.Cluster, error) {
	api, err := a.connect()
	if err != nil {
		return nil, err
	}
	return explain.Read(ctx, api, cache.Config{}, node)
}

// readSource reads the argument of -f, and prints its warnings.
func (a *app) readSource(source string) (t *topology.Topology, name string, err error) {
	file, name, err := a.readCapture(source)
	if a.warn(file.Warnings...); err == nil {
		t, err = file.Matrix()
	}
	return t, name, err
}

func (a *app) readCapture(source string) (file inventory.Capture, name string, err error) {
	if name = source; source == "-" {
		name = "standard input"
		file, err = inventory.Read(a.streams.In, name)
	} else {
		file, err = inventory.Load(source)
	}
	return file, name, err
}

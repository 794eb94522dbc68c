package parity

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

var (
	cluster *lab.Cluster
	site    = &standIns{nodes: map[string]*lab.Node{}}
)

func TestMain(m *testing.M) {
	err := lab.RunSuite(m, lab.Options{}, func(ctx context.Context, c *lab.Cluster) error {
		cluster = c
		return install(ctx)
	})
	if err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

// install runs both schedulers, the controllers and Kueue.
func install(ctx context.Context) error {
	err := cluster.InstallChart(ctx)
	if err != nil {
		return err
	}
	site.webhookFlag, err = cluster.RegisterWebhook(ctx, lab.SkipUnrouted)
	if err != nil {
		return err
	}
	err = site.startExtender(ctx)
	if err != nil {
		return err
	}
	_, oursErr := cluster.StartScheduler(ctx, names.Project, site.extender)
	_, stockErr := cluster.StartStockScheduler()
	controllersErr := cluster.StartControllers("--kube-api-qps=500",
		"--controllers=deployment,replicaset,statefulset,job,garbagecollector,disruption,resourcequota")
	return errors.Join(oursErr, stockErr, controllersErr, cluster.StartAddOn(ctx, lab.Kueue))
}

// standIns is a [Site] with new stand-in nodes for each play.
type standIns struct {
	// nodes has every node that was started, by name.
	nodes       map[string]*lab.Node
	extender    *lab.Daemon
	webhookFlag string
	shortened   Deadline
}

func (s *standIns) Nodes(t *testing.T, fleet []Preset) map[Preset]string {
	nodes := map[Preset]string{}
	for _, preset := range fleet {
		name := fmt.Sprint("node-", len(s.nodes))
		node, err := cluster.AddNode(t.Context(), name, nil, "--topology-file="+string(preset))
		lab.Must(t, err)
		t.Cleanup(func() {
			node.Plugin.Kill()
			node.Stop()
			object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
			lab.Must(t, cluster.Client.Delete(context.WithoutCancel(t.Context()), object))
		})
		s.nodes[name] = node
		nodes[preset] = name
	}
	return nodes
}

func (s *standIns) Shorten(t *testing.T, deadline Deadline) {
	if deadline != s.shortened {
		lab.Must(t, s.extender.Stop())
		s.shortened = deadline
		lab.Must(t, s.startExtender(t.Context()))
	}
	lab.Must(t, cluster.AwaitRouting(t.Context(), metav1.NamespaceDefault, true))
}

// startExtender runs one with the chart's own flags, at the address of the last one.
func (s *standIns) startExtender(ctx context.Context) error {
	flags, err := chartFlags(ctx, s.shortened)
	if err != nil {
		return err
	}
	flags = append(flags, s.webhookFlag)
	if s.extender == nil {
		s.extender, err = cluster.StartExtender(ctx, "extender", flags...)
	} else {
		address := strings.TrimPrefix(s.extender.URL, "http://")
		s.extender, err = cluster.StartExtenderAt(ctx, "extender", address, flags...)
	}
	if err != nil {
		return err
	}
	return s.extender.AwaitReady(ctx)
}

// chartFlags returns the flags that the chart gives the extender, without its addresses.
func chartFlags(ctx context.Context, shortened Deadline) ([]string, error) {
	objects, err := cluster.Render(ctx, shortened.HelmFlags()...)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			continue
		}
		var scheduler appsv1.Deployment
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &scheduler)
		if err != nil {
			return nil, err
		}
		isAddress := func(flag string) bool { return strings.Contains(flag, "bind-address=") }
		return slices.DeleteFunc(scheduler.Spec.Template.Spec.Containers[0].Args, isAddress), nil
	}
	return nil, errors.New("the chart has no Deployment")
}

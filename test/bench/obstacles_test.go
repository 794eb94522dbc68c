package bench

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// BenchmarkObstacles has the real kube-scheduler place pods beside a waiter that is costly to judge, and behind
// calls that hang. Its 20 nodes have 6 GPUs free each, and a Topology Manager.
func BenchmarkObstacles(b *testing.B) {
	f, figures := startFleet(b), map[string]float64{}
	f.grow(b, 20, mixed)
	for _, node := range f.nodes {
		var topology v1alpha1.GPUTopology
		lab.Must(b, f.Client.Get(b.Context(), client.ObjectKey{Name: node}, &topology))
		topology.Status.TopologyManager = &v1alpha1.TopologyManager{Policy: "best-effort", Scope: "container"}
		lab.Must(b, f.Client.Update(b.Context(), &topology))
		lab.Must(b, f.Client.Create(b.Context(), lab.Pod(node, 2, lab.Holding(node, 0, 4))))
	}
	_, err := f.StartScheduler(b.Context(), names.Project, f.extender)
	lab.Must(b, err)
	f.timeStream(b, "first", 1, true)
	figures["alone-s"] = f.timeStream(b, "alone", 8, true).Seconds()

	strict := lab.WithPolicy(names.Require)
	huge := lab.Pod("huge", 4, strict, lab.Annotated(names.GPUsAnnotation, strings.Repeat("x,", 120_000)))
	for i := range 3000 {
		lab.WithInit(fmt.Sprint("init-", i), 1+i%2)(huge)
	}
	lab.On(f.nodes[1:5]...)(huge)
	lab.Must(b, f.Client.Create(b.Context(), huge))
	_, err = f.AwaitTurnedAway(b.Context(), huge, "NVLinked")
	lab.Must(b, err)
	figures["beside-huge-s"] = f.timeStream(b, "beside-huge", 8, true).Seconds()
	lab.Must(b, f.Client.Delete(b.Context(), huge))

	lab.Must(b, f.extender.Signal(syscall.SIGSTOP))
	f.create(b, []client.Object{lab.Pod("hung-0", 1), lab.Pod("hung-1", 1), lab.Pod("hung-2", 1)})
	pastHung, err := f.timeToBind(b.Context(), lab.Pod("no-gpus", 0))
	lab.Must(b, err)
	figures["past-3-hung-s"] = pastHung.Seconds()
	report(b, figures)
}

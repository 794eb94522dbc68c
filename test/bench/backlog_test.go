package bench

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// writes counts those to pods' status and to Events that the API server has had.
func (f *fleet) writes(b *testing.B) (status, events float64) {
	page := f.MustKubectl(b, "get", "--raw=/metrics")
	for _, verb := range []string{`verb="PATCH"`, `verb="POST"`} {
		status += lab.Sum(page, "apiserver_request_total{", `resource="pods"`, `subresource="status"`, verb)
		events += lab.Sum(page, "apiserver_request_total{", `resource="events"`, verb)
	}
	return status, events
}

// awaitQuiet returns after a time without writes that outlasts kube-scheduler's longest back-off.
func (f *fleet) awaitQuiet(b *testing.B) (status, events float64) {
	for quiet := time.Now(); time.Since(quiet) < 12*time.Second; time.Sleep(2 * time.Second) {
		if s, e := f.writes(b); s != status || e != events {
			status, events, quiet = s, e, time.Now()
		}
	}
	return status, events
}

func (f *fleet) timeToBind(b *testing.B, pod *corev1.Pod) time.Duration {
	return timed(func() {
		lab.Must(b, f.Client.Create(b.Context(), pod))
		lab.Must(b, f.AwaitBound(b.Context(), pod))
	})
}

// slowestBind submits pods that fit, one after another. Each bind has kube-scheduler try all waiters again.
func (f *fleet) slowestBind(b *testing.B, name string) (slowest time.Duration) {
	for i := range 8 {
		pod := lab.Pod(fmt.Sprint(name, "-", i), 1, lab.On(f.nodes[len(f.nodes)-1]))
		slowest = max(slowest, f.timeToBind(b, pod))
		lab.Must(b, f.Client.Delete(b.Context(), pod, client.GracePeriodSeconds(0)))
	}
	return slowest
}

// BenchmarkBacklog has the real kube-scheduler place pods beside what could slow it, on 20 nodes
// that have 6 GPUs free each, but no 6 linked.
func BenchmarkBacklog(b *testing.B) {
	f, figures := startFleet(b), map[string]float64{}
	f.grow(b, 20)
	for _, node := range f.nodes {
		var topology v1alpha1.GPUTopology
		lab.Must(b, f.Client.Get(b.Context(), client.ObjectKey{Name: node}, &topology))
		topology.Status.TopologyManager = &v1alpha1.TopologyManager{Policy: "best-effort", Scope: "container"}
		lab.Must(b, f.Client.Update(b.Context(), &topology))
		lab.Must(b, f.Client.Create(b.Context(), lab.Pod(node, 2, lab.Holding(node, 0, 4))))
	}
	_, err := f.StartScheduler(b.Context(), names.Project, f.extender)
	lab.Must(b, err)
	f.slowestBind(b, "first")
	figures["alone-s"] = f.slowestBind(b, "alone").Seconds()

	strict := lab.WithPolicy(names.Require)
	huge := lab.Pod("huge", 4, strict, lab.Annotated(names.GPUsAnnotation, strings.Repeat("x,", 120_000)))
	for i := range 3000 {
		lab.WithInit(fmt.Sprint("init-", i), 1+i%2)(huge)
	}
	lab.On(f.nodes[1:5]...)(huge)
	lab.Must(b, f.Client.Create(b.Context(), huge))
	_, err = f.AwaitTurnedAway(b.Context(), huge, "NVLinked")
	lab.Must(b, err)
	figures["beside-huge-s"] = f.slowestBind(b, "beside-huge").Seconds()
	lab.Must(b, f.Client.Delete(b.Context(), huge))

	lab.Must(b, f.extender.Signal(syscall.SIGSTOP))
	hung := []client.Object{lab.Pod("hung-0", 1), lab.Pod("hung-1", 1), lab.Pod("hung-2", 1)}
	f.create(b, append([]client.Object{}, hung...))
	figures["past-3-hung-s"] = f.timeToBind(b, lab.Pod("no-gpus", 0)).Seconds()
	for _, pod := range hung {
		lab.Must(b, f.Client.Delete(b.Context(), pod))
	}
	lab.Must(b, f.extender.Signal(syscall.SIGCONT))

	waiters := make([]client.Object, 2000)
	for i := range waiters {
		waiters[i] = lab.Pod(fmt.Sprint("waiter-", i), 5, strict)
	}
	f.create(b, waiters)
	figures["behind-new-2000-s"] = f.timeToBind(b, lab.Pod("after-burst", 0)).Seconds()
	status, events := f.awaitQuiet(b)
	figures["beside-2000-s"] = f.slowestBind(b, "beside-backlog").Seconds()
	statusAfter, eventsAfter := f.awaitQuiet(b)
	figures["status-writes"], figures["event-writes"] = statusAfter-status, eventsAfter-events
	report(b, figures)
}

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

const burst = 1000

// BenchmarkScheduler lets the real kube-scheduler work off a burst of pods on 1,000 nodes, with
// ours and with the echo in turn.
func BenchmarkScheduler(b *testing.B) {
	const rounds = 3
	f := startFleet(b)
	f.stopExtender(b)
	f.grow(b, 1000)
	var ours, echoed time.Duration
	for round := range rounds {
		echo := f.startEcho(b)
		echoed += f.timeBurst(b, fmt.Sprint("echo-", round), echo)
		echo.Kill()
		f.startExtender(b)
		ours += f.timeBurst(b, fmt.Sprint("ours-", round), f.extender)
		f.stopExtender(b)
	}
	report(b, map[string]float64{
		"pods/s":      rounds * burst / ours.Seconds(),
		"echo-pods/s": rounds * burst / echoed.Seconds(),
		"ratio":       ratio(echoed, ours),
	})
}

// timeBurst returns the time from the first bind to the last, and leaves the cluster empty.
func (f *fleet) timeBurst(b *testing.B, scheduler string, extender *lab.Daemon) time.Duration {
	pods := make([]client.Object, burst)
	for i := range pods {
		pods[i] = lab.Pod(fmt.Sprint(scheduler, "-", i), podSizes[i%len(podSizes)], lab.Through(scheduler))
	}
	return f.timeBinds(b, pods, func() (*lab.Process, error) {
		return f.StartScheduler(b.Context(), scheduler, extender)
	})
}

// timeBinds does that with any pods and scheduler.
func (f *fleet) timeBinds(b *testing.B, pods []client.Object, start func() (*lab.Process, error)) time.Duration {
	f.create(b, pods)
	onlyBound := metav1.ListOptions{FieldSelector: "spec.nodeName!=", TimeoutSeconds: new(int64(300))}
	binds, err := f.Clientset.CoreV1().Pods(metav1.NamespaceDefault).Watch(b.Context(), onlyBound)
	lab.Must(b, err)
	defer binds.Stop()
	process, err := start()
	lab.Must(b, err)
	var first time.Time
	for bound := 0; bound < len(pods); {
		event, open := <-binds.ResultChan()
		if !open {
			b.Fatalf("only %d pods were bound", bound)
		}
		if event.Type == watch.Added {
			if bound++; bound == 1 {
				first = time.Now()
			}
		}
	}
	took := time.Since(first)
	process.Kill()
	binds.Stop()
	namespace := client.InNamespace(metav1.NamespaceDefault)
	lab.Must(b, f.Client.DeleteAllOf(b.Context(), &corev1.Pod{}, namespace, client.GracePeriodSeconds(0)))
	return took
}

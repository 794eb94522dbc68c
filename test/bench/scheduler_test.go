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

// BenchmarkScheduler lets the real kube-scheduler work off a burst of pods on 1,000 nodes, with the echo, twice with
// ours, and with the echo again. That order is fair to both if the machine grows slower or faster meanwhile.
func BenchmarkScheduler(b *testing.B) {
	f := startFleet(b)
	f.stopExtender(b)
	f.grow(b, 1000, mixed)
	var ours, echoed burstTimes
	echo := f.startEcho(b)
	echoed.add(f.timeBurst(b, "echo-1", echo))
	f.startExtender(b)
	ours.add(f.timeBurst(b, "ours-1", f.extender))
	ours.add(f.timeBurst(b, "ours-2", f.extender))
	f.stopExtender(b)
	echoed.add(f.timeBurst(b, "echo-2", echo))
	const pods = 2 * burst
	report(b, map[string]float64{
		"pods/s":          pods / ours.wall.Seconds(),
		"echo-pods/s":     pods / echoed.wall.Seconds(),
		"ratio":           ratio(echoed.wall, ours.wall),
		"cpu-ms/pod":      ratio(ours.processor/pods, time.Millisecond),
		"echo-cpu-ms/pod": ratio(echoed.processor/pods, time.Millisecond),
	})
}

// burstTimes has the time from the first bind to the last, and the extender's processor time from the pods' creation
// to their deletion.
type burstTimes struct{ wall, processor time.Duration }

func (t *burstTimes) add(other burstTimes) {
	t.wall += other.wall
	t.processor += other.processor
}

// timeBurst has a new kube-scheduler bind a burst of pods through the extender.
func (f *fleet) timeBurst(b *testing.B, scheduler string, extender *lab.Daemon) burstTimes {
	pods := make([]client.Object, burst)
	for i := range pods {
		pods[i] = lab.Pod(fmt.Sprint(scheduler, "-", i), podSizes[i%len(podSizes)], lab.Through(scheduler))
	}
	before := processorTime(b, extender.Process)
	wall := f.timeBinds(b, pods, func() (*lab.Process, error) {
		return f.StartScheduler(b.Context(), scheduler, extender)
	})
	return burstTimes{wall: wall, processor: processorTime(b, extender.Process) - before}
}

// timeBinds returns the time from the first bind to the last, and leaves the cluster empty.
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

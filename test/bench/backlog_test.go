package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	backlog = 2000
	// A stream has a new pod at each interval, whether or not the last one is bound.
	streamInterval = 250 * time.Millisecond
	// lifetime is how long a pod that ends is left on its node.
	lifetime = time.Second
)

// BenchmarkBacklog times the binds of pods that fit, beside 2,000 that wait. It runs the chart's kube-scheduler with
// the extender, and then a plain one in a like cluster. Each node has 6 GPUs free, 3 in either island. Our waiters ask
// for 4 linked GPUs, so the extender refuses them. The plain ones ask for 7, so kube-scheduler's own filter does.
func BenchmarkBacklog(b *testing.B) {
	f := startFleet(b)
	f.addSplitNodes(b)
	_, err := f.StartScheduler(b.Context(), names.Project, f.extender)
	lab.Must(b, err)
	ours := f.timeBesideBacklog(b, 4)
	f.Stop()

	f = startFleet(b)
	f.stopExtender(b)
	f.addSplitNodes(b)
	_, err = f.startPlainScheduler(b, names.Project, 100)
	lab.Must(b, err)
	plain := f.timeBesideBacklog(b, 7)

	figures := map[string]float64{}
	for name := range ours {
		figures[name+"-s"] = ours[name].slowest.Seconds()
		figures[name+"-plain-s"] = plain[name].slowest.Seconds()
		figures[name+"-ratio"] = ratio(ours[name].slowest, plain[name].slowest)
		figures[name+"-writes"] = ours[name].writes
		figures[name+"-plain-writes"] = plain[name].writes
	}
	report(b, figures)
}

// phase has the slowest bind of some pods, and the count of writes to pods' status and to Events meanwhile.
type phase struct {
	slowest time.Duration
	writes  float64
}

// addSplitNodes adds a leaf of nodes with two islands, and a pod that has one GPU of each island.
func (f *fleet) addSplitNodes(b *testing.B) {
	f.grow(b, leafSize, []string{"two-islands"})
	for _, node := range f.nodes {
		lab.Must(b, f.Client.Create(b.Context(), lab.Pod(node, 2, lab.Holding(node, 0, 4))))
	}
}

// timeBesideBacklog creates waiters of the given size, and then times other pods, in phases by their names.
func (f *fleet) timeBesideBacklog(b *testing.B, gpus int) map[string]phase {
	f.timeStream(b, "first", 1, true)
	waiters := make([]client.Object, backlog)
	for i := range waiters {
		waiters[i] = lab.Pod(fmt.Sprint("waiter-", i), gpus, lab.WithPolicy(names.Require))
	}
	before := f.writes(b)
	f.create(b, waiters)
	took, err := f.timeToBind(b.Context(), lab.Pod("after-burst", 0))
	lab.Must(b, err)
	phases := map[string]phase{"after-burst": {slowest: took, writes: f.writes(b) - before}}

	// A stream begins once no waiter is in kube-scheduler's backoff, so that all can come before a new pod.
	stream := func(name string, podsEnd bool) {
		f.awaitQuiet(b)
		before := f.writes(b)
		slowest := f.timeStream(b, name, len(f.nodes), podsEnd)
		phases[name] = phase{slowest: slowest, writes: f.writes(b) - before}
	}
	// kube-scheduler writes Events for a waiter's first two like refusals, and only counts later ones.
	stream("first-churn", true)
	stream("later-churn", true)
	stream("arrivals", false)

	var pending corev1.PodList
	lab.Must(b, f.Client.List(b.Context(), &pending, client.MatchingFields{"spec.nodeName": ""}))
	if len(pending.Items) != backlog {
		b.Fatalf("%d pods wait, and not %d", len(pending.Items), backlog)
	}
	return phases
}

// timeStream sends pods of one GPU to the nodes in turn, and returns the longest time to a bind.
func (f *fleet) timeStream(b *testing.B, name string, pods int, podsEnd bool) time.Duration {
	times := make([]time.Duration, pods)
	group, ctx := errgroup.WithContext(b.Context())
	ticks := time.Tick(streamInterval)
	for i := range times {
		pod := lab.Pod(fmt.Sprint(name, "-", i), 1, lab.On(f.nodes[i%len(f.nodes)]))
		group.Go(func() (err error) {
			times[i], err = f.timeToBind(ctx, pod)
			if err != nil || !podsEnd {
				return err
			}
			time.Sleep(lifetime)
			return f.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))
		})
		<-ticks
	}
	lab.Must(b, group.Wait())
	return slices.Max(times)
}

// timeToBind creates the pod, and returns the time until a watch shows it on a node.
func (f *fleet) timeToBind(ctx context.Context, pod *corev1.Pod) (time.Duration, error) {
	start := time.Now()
	if err := f.Client.Create(ctx, pod); err != nil {
		return 0, err
	}
	binds, err := f.Clientset.CoreV1().Pods(pod.Namespace).Watch(ctx, metav1.ListOptions{
		FieldSelector:   "spec.nodeName!=,metadata.name=" + pod.Name,
		ResourceVersion: pod.ResourceVersion,
		TimeoutSeconds:  new(int64(300)),
	})
	if err != nil {
		return 0, err
	}
	defer binds.Stop()
	event := <-binds.ResultChan()
	if _, isBound := event.Object.(*corev1.Pod); !isBound {
		return 0, errors.New(pod.Name + " was not bound")
	}
	return time.Since(start), nil
}

// writes counts those to pods' status and to Events that the API server has had.
func (f *fleet) writes(b *testing.B) (count float64) {
	page, err := f.Clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	lab.Must(b, err)
	for _, verb := range []string{`verb="PATCH"`, `verb="POST"`} {
		count += lab.Sum(string(page), "apiserver_request_total{", `resource="pods"`, `subresource="status"`, verb)
		count += lab.Sum(string(page), "apiserver_request_total{", `resource="events"`, verb)
	}
	return count
}

// awaitQuiet returns after a time without writes that outlasts kube-scheduler's longest backoff.
func (f *fleet) awaitQuiet(b *testing.B) {
	var last float64
	for quiet := time.Now(); time.Since(quiet) < 12*time.Second; time.Sleep(2 * time.Second) {
		if count := f.writes(b); count != last {
			last = count
			quiet = time.Now()
		}
	}
}

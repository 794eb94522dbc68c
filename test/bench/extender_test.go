package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

var (
	podSizes = []int{1, 2, 4, 8}
	// busyShares are the chances of a GPU being busy. Nodes take one at random; the mean is 70%.
	busyShares = []float64{0, 0.5, 0.6, 0.8, 0.7, 1, 1, 1}
)

// BenchmarkExtender times the calls at 70% busy, without and with a backlog. It then measures memory with a pod
// on every GPU.
func BenchmarkExtender(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			f, random := startFleet(b), rand.New(rand.NewPCG(1, 1))
			f.stopExtender(b)
			f.grow(b, nodes, mixed)
			var busy, rest []func() client.Object
			for i, node := range f.nodes {
				share := busyShares[random.IntN(len(busyShares))]
				if i < leafSize {
					share = 1 // the backlog waits for these
				}
				for gpu := range gpusPerNode {
					pod := func() client.Object {
						return lab.Pod(fmt.Sprint(node, "-", gpu), 1, lab.Holding(node, gpu))
					}
					if random.Float64() < share {
						busy = append(busy, pod)
					} else {
						rest = append(rest, pod)
					}
				}
			}
			create := func(pods []func() client.Object) {
				objects := make([]client.Object, len(pods))
				for i, pod := range pods {
					objects[i] = pod()
				}
				f.create(b, objects)
			}
			create(busy)
			f.startExtender(b)
			figures := f.timeCalls(b)
			if nodes == 5000 {
				figures["backlog-MiB"] = f.addBacklog(b)
				for unit, value := range f.timeCalls(b) {
					figures["backlog-"+unit] = value
				}
			}

			create(rest)
			for range 200 {
				_, err := post(b.Context(), f.extender.URL+"/filter", f.question(b, "last", 1), io.Discard)
				lab.Must(b, err)
			}
			figures["peak-MiB"] = peakMiB(b, f.extender.Process)
			f.stopExtender(b)
			figures["restart-s"] = timed(func() { f.startExtender(b) }).Seconds()
			figures["restart-peak-MiB"] = peakMiB(b, f.extender.Process)
			report(b, figures)
		})
	}
}

// addBacklog has 2,000 pods of 20 shapes wait for the first leaf. It returns how much the heap may now grow.
func (f *fleet) addBacklog(b *testing.B) (mib float64) {
	heapGoal := func() float64 {
		// These calls make garbage, so that the goal is set anew.
		for range 500 {
			_, err := post(b.Context(), f.extender.URL+"/filter", f.question(b, "last", 1), io.Discard)
			lab.Must(b, err)
		}
		page, err := f.extender.Get(b.Context(), "/metrics")
		lab.Must(b, err)
		return lab.Sum(page, "go_memstats_next_gc_bytes ") / (1 << 20)
	}
	before, asked := heapGoal(), f.nodes[:leafSize]
	for i := range 2000 {
		pod := lab.Pod(fmt.Sprint("waiter-", i), podSizes[i%4], lab.WithCPUs(int64(1+i%5)))
		pod.Spec.NodeSelector = map[string]string{leafLabel: "0"}
		lab.Must(b, f.Client.Create(b.Context(), pod))
		body, err := json.Marshal(extenderv1.ExtenderArgs{Pod: pod, NodeNames: &asked})
		lab.Must(b, err)
		_, err = post(b.Context(), f.extender.URL+"/filter", body, io.Discard)
		lab.Must(b, err)
	}
	f.awaitQuiet(b)
	page, err := f.extender.Get(b.Context(), "/metrics")
	if lab.Must(b, err); lab.Sum(page, "gpu_islands_queued_pods{") != 2000 {
		b.Fatal("not all of the backlog waits")
	}
	return heapGoal() - before
}

// question asks about all nodes.
func (f *fleet) question(b *testing.B, name string, gpus int, options ...lab.PodOption) []byte {
	pod := lab.Pod(name, gpus, options...)
	pod.UID = types.UID(name)
	body, err := json.Marshal(extenderv1.ExtenderArgs{Pod: pod, NodeNames: &f.nodes})
	lab.Must(b, err)
	return body
}

// timeCalls asks ours and the echo in turn, while pods are bound and deleted.
func (f *fleet) timeCalls(b *testing.B) map[string]float64 {
	const calls = 500
	echo, figures := f.startEcho(b), map[string]float64{}
	defer echo.Kill()
	var questions [][]byte
	for _, size := range podSizes {
		questions = append(questions, f.question(b, fmt.Sprint("asks-", size), size))
	}
	member := f.question(b, "member", 2, lab.Annotated(names.RDMAAnnotation, "any"), lab.InGroup("job"))
	questions = append(questions, member)
	done := make(chan struct{})
	var binds errgroup.Group
	binds.Go(func() error { return f.keepBinding(b.Context(), done) })
	for _, verb := range []string{"filter", "prioritize"} {
		var times [2][]time.Duration
		for i := range calls {
			for side, extender := range []*lab.Daemon{f.extender, echo} {
				took, err := post(b.Context(), extender.URL+"/"+verb, questions[i%len(questions)], io.Discard)
				lab.Must(b, err)
				times[side] = append(times[side], took)
			}
		}
		for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99} {
			figures[verb+"-"+name+"-ratio"] = ratio(percentile(times[0], share), percentile(times[1], share))
		}
		figures[verb+"-p50-ms"] = ratio(percentile(times[0], 0.5), time.Millisecond)
	}
	close(done)
	lab.Must(b, binds.Wait())
	return figures
}

// keepBinding binds up to twenty pods a second through the extender, and deletes each again.
func (f *fleet) keepBinding(ctx context.Context, done <-chan struct{}) error {
	ticks, bound := time.Tick(50*time.Millisecond), 0
	for i := 0; ; i++ {
		select {
		case <-done:
			if bound == 0 {
				return errors.New("no bind has succeeded")
			}
			return nil
		case <-ticks:
		}
		pod := lab.Pod(fmt.Sprint("passing-", i), 1)
		if err := f.Client.Create(ctx, pod); err != nil {
			return err
		}
		for _, node := range slices.Concat(f.nodes[i%len(f.nodes):], f.nodes)[:20] {
			var reply strings.Builder
			body := fmt.Appendf(nil, `{"PodName":%q,"PodNamespace":%q,"PodUID":%q,"Node":%q}`,
				pod.Name, pod.Namespace, pod.UID, node)
			if _, err := post(ctx, f.extender.URL+"/bind", body, &reply); err != nil {
				return err
			}
			if strings.Contains(reply.String(), `"Error":""`) {
				bound++
				break
			}
		}
		if err := f.Client.Delete(ctx, pod, client.GracePeriodSeconds(0)); err != nil {
			return err
		}
	}
}

// post returns the time until the whole reply has been read. It keeps connections open, as kube-scheduler does.
func post(ctx context.Context, url string, body []byte, reply io.Writer) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if _, err = io.Copy(reply, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return time.Since(start), err
}

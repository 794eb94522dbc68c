package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const claimBurst = 200

// BenchmarkDRA has the real kube-scheduler work off pods with a claim each, on 1,000 nodes of a DRA driver.
// It runs as the chart has it, then without us, and then without us but on all nodes and not on a sample.
func BenchmarkDRA(b *testing.B) {
	const values = "--set=dra.enabled=true"
	f := startCluster(b)
	lab.Must(b, f.InstallChart(b.Context(), values))
	f.addDriversNodes(b, 1000)
	webhook, err := f.RegisterWebhook(b.Context(), values)
	lab.Must(b, err)
	f.extender, err = f.StartExtender(b.Context(), "scheduler-extender", webhook, "--dra")
	lab.Must(b, err)

	lab.Must(b, f.extender.AwaitReady(b.Context()))
	f.stopExtender(b)

	// kube-scheduler's own time depends much on the sizes.
	for kind, sizes := range map[string][]int{"mixed": podSizes, "single": {1}} {
		b.Run(kind, func(b *testing.B) {
			f.startExtender(b)
			ours := f.timeClaims(b, kind, sizes, func() (*lab.Process, error) {
				return f.StartScheduler(b.Context(), kind, f.extender)
			})
			peak := peakMiB(b, f.extender.Process)
			f.stopExtender(b)
			stock, allNodes := f.timeStock(b, kind+"-stock", sizes, 0), f.timeStock(b, kind+"-all", sizes, 100)
			report(b, map[string]float64{
				"pods/s":           claimBurst / ours.Seconds(),
				"stock-pods/s":     claimBurst / stock.Seconds(),
				"all-nodes-pods/s": claimBurst / allNodes.Seconds(),
				"ratio":            ratio(stock, ours),
				"all-nodes-ratio":  ratio(allNodes, ours),
				"peak-MiB":         peak,
			})
		})
	}
}

func (f *fleet) addDriversNodes(b *testing.B, nodes int) {
	has := corev1.ResourceList{
		corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: resource.MustParse("96"),
	}
	objects := []client.Object{lab.GPUClass()}
	for i := range nodes {
		name := fmt.Sprintf("gpu-node-%04d", i)
		report, err := lab.HandWritten(name, mixed[i%len(mixed)])
		lab.Must(b, err)
		report.Status.Phase = v1alpha1.PhaseObserving
		slice := lab.Slice(names.DRADriver, name, lab.Devices(name, gpusPerNode))
		objects = append(objects, report, slice, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Capacity: has.DeepCopy(), Allocatable: has.DeepCopy()},
		})
	}
	f.create(b, objects)
}

// timeStock is [fleet.timeClaims] for a kube-scheduler without the extender.
func (f *fleet) timeStock(b *testing.B, scheduler string, sizes []int, percentOfNodes int) time.Duration {
	return f.timeClaims(b, scheduler, sizes, func() (*lab.Process, error) {
		return f.startPlainScheduler(b, scheduler, percentOfNodes)
	})
}

// timeClaims is [fleet.timeBinds] for pods with claims. It removes those too.
func (f *fleet) timeClaims(
	b *testing.B, scheduler string, sizes []int, start func() (*lab.Process, error),
) time.Duration {
	var claims, pods []client.Object
	for i := range claimBurst {
		name := fmt.Sprint(scheduler, "-", i)
		claims = append(claims, lab.Claim(name, sizes[i%len(sizes)]))
		pods = append(pods, lab.Pod(name, 0, lab.Through(scheduler), lab.Claiming(name)))
	}
	f.create(b, claims)
	took := f.timeBinds(b, pods, start)

	var left resourcev1.ResourceClaimList
	lab.Must(b, f.Client.List(b.Context(), &left))
	release := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
	for _, claim := range left.Items {
		lab.Must(b, f.Client.Patch(b.Context(), &claim, release))
		lab.Must(b, f.Client.Delete(b.Context(), &claim))
	}
	return took
}

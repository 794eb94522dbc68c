package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	gpusPerNode         = 8
	leafLabel, leafSize = "lab.invalid/leaf", 20
)

// fleet is a real API server and extender, with nodes that are only objects. No kube-scheduler runs at first.
type fleet struct {
	*lab.Cluster
	extender *lab.Daemon
	nodes    []string
}

// startCluster has no chart and no extender yet.
func startCluster(b *testing.B) *fleet {
	dir := b.TempDir()
	programs, err := lab.Prepare(b.Context(), filepath.Join(dir, "bin"), lab.Tools...)
	lab.Must(b, err)
	f := &fleet{}
	f.Cluster, err = lab.Start(b.Context(), programs, dir, lab.Options{})
	lab.Must(b, err)
	b.Cleanup(f.Stop)
	return f
}

func startFleet(b *testing.B) *fleet {
	f := startCluster(b)
	lab.Must(b, f.InstallChart(b.Context()))
	var err error
	f.extender, err = f.StartExtender(b.Context(), "scheduler-extender", "--fabric-levels="+leafLabel)
	lab.Must(b, err)
	lab.Must(b, f.extender.AwaitReady(b.Context()))
	return f
}

func (f *fleet) create(b *testing.B, objects []client.Object) {
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(16)
	for i, object := range objects {
		group.Go(func() error { return f.Client.Create(ctx, object) })
		objects[i] = nil // a large heap here would slow the calls that are timed
	}
	lab.Must(b, group.Wait())
}

// grow adds nodes of the kinds in turn, until there are so many.
func (f *fleet) grow(b *testing.B, nodes int, kinds []string) {
	has := corev1.ResourceList{
		names.GPUResource:     *resource.NewQuantity(gpusPerNode, resource.DecimalSI),
		corev1.ResourcePods:   resource.MustParse("110"),
		corev1.ResourceCPU:    resource.MustParse("96"),
		corev1.ResourceMemory: resource.MustParse("1Ti"),
	}
	var objects []client.Object
	for i := len(f.nodes); i < nodes; i++ {
		name := fmt.Sprintf("gpu-node-%04d", i)
		report, err := lab.HandWritten(name, kinds[i%len(kinds)])
		lab.Must(b, err)
		// Each GPU has a NIC, and a holder for its share of the memory. One that is no live pod takes no GPU.
		for k, gpu := range report.Spec.GPUs {
			nic := v1alpha1.NIC{
				Name: fmt.Sprint("mlx5_", k), Port: 1, Fabric: "infiniband", RateMbps: 400_000,
				Paths: slices.Repeat([]v1alpha1.Link{"NODE"}, gpusPerNode),
			}
			nic.Paths[k] = "PIX"
			report.Spec.NICs = append(report.Spec.NICs, nic)
			report.Status.Holders = append(report.Status.Holders, v1alpha1.Holder{
				Namespace: "default", Name: fmt.Sprint(name, "-", k),
				UID: types.UID(gpu.UUID), GPUs: []string{gpu.UUID},
			})
		}
		f.nodes, objects = append(f.nodes, name), append(objects, report, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelOSStable: "linux",
				names.EnabledLabel: "true", leafLabel: fmt.Sprint(i / leafSize),
			}},
			Status: corev1.NodeStatus{Capacity: has.DeepCopy(), Allocatable: has.DeepCopy()},
		})
	}
	f.create(b, objects)
}

// stopExtender ends the extender, so that it takes no time from what runs meanwhile.
func (f *fleet) stopExtender(b *testing.B) { lab.Must(b, f.extender.Stop()) }

// startExtender returns once it has read the whole cluster.
func (f *fleet) startExtender(b *testing.B) {
	lab.Must(b, f.extender.Start())
	lab.Must(b, f.extender.AwaitReady(b.Context()))
}

// startPlainScheduler runs a kube-scheduler that has no extender. It gets the chart's limit on requests, or else that
// would be all that is measured. A percentage of 0 is its own choice.
func (f *fleet) startPlainScheduler(b *testing.B, name string, percentOfNodes int) (*lab.Process, error) {
	file := filepath.Join(b.TempDir(), "scheduler.yaml")
	lab.Must(b, os.WriteFile(file, fmt.Appendf(nil, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 500, burst: 1000}
leaderElection: {leaderElect: false}
percentageOfNodesToScore: %d
profiles: [{schedulerName: %s}]
`, f.Kubeconfig, percentOfNodes, name), 0o600))
	return f.Start(name, f.Tool("kube-scheduler"), "--config="+file, "--secure-port=0")
}

// peakMiB returns the most memory that the process has had resident.
func peakMiB(b *testing.B, process *lab.Process) (mib float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	lab.Must(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &mib)
	lab.Must(b, err)
	return mib / 1024
}

// processorTime returns how much the process has used, in all its threads.
func processorTime(b *testing.B, process *lab.Process) time.Duration {
	const userField, tick = 13, 10 * time.Millisecond // see proc_pid_stat(5)
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID()))
	lab.Must(b, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	lab.Must(b, err)
	return (user + system) * tick
}

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
	"github.com/gpu-islands/gpu-islands/test/standin"
)

// startOtherPlugin serves the node other as NVIDIA's plugin would.
func startOtherPlugin(t *testing.T, gpus int) (stop func()) {
	t.Helper()
	stop, err := standin.StartOtherPlugin(t.Context(), other.hostPath("device-plugins"), other.name, gpus)
	must(t, err)
	t.Cleanup(stop)
	awaitAllocatable(t, other, gpus)
	return stop
}

func awaitAllocatable(t *testing.T, n *node, want int) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error {
		var object corev1.Node
		err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: n.name}, &object)
		if got := object.Status.Allocatable[names.GPUResource]; int(got.Value()) != want {
			return errors.Join(err, fmt.Errorf("%s has %s GPUs, want %d", n.name, &got, want))
		}
		return err
	}))
}

func wantUndisturbed(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		status := statusOf(pod, "main")
		if status.State.Running == nil || status.RestartCount > 0 || pod.DeletionTimestamp != nil {
			t.Errorf("%s is %s: %+v", pod.Name, pod.Status.Phase, status)
		}
	}
}

func TestASwapBothWaysUnderRunningPods(t *testing.T) {
	use(t, map[*node]string{other: ""})
	var pods []*corev1.Pod
	var busy topology.Set
	start := func(gpus int, byOther bool, options ...lab.PodOption) {
		t.Helper()
		pod := create(t, lab.Pod(fmt.Sprint("pod-", len(pods)), gpus, options...))
		got := indexesOf(other.name, strings.Join(visible(t, pod, "main"), ","))
		log := kubectl(t, "logs", pod.Name, "--container=main")
		if got.Len() != gpus || got&busy != 0 || strings.Contains(log, "SERVED_BY=other") != byOther {
			t.Fatalf("%s got GPUs %s while %s were busy; it should have come from the other plugin: %v",
				pod.Name, got, busy, byOther)
		}
		pods, busy = append(pods, pod), busy|got
	}
	stopOther := startOtherPlugin(t, 16)
	start(3, true, lab.Through(corev1.DefaultSchedulerName))
	start(2, true)
	// The kubelet lists none of these GPUs, and only its own checkpoint keeps them apart.
	viaInit := create(t, lab.Pod("via-init", 0, lab.WithInit("init", 2)))
	busy |= indexesOf(other.name, strings.Join(visible(t, viaInit, "init"), ","))

	plugin := startOwnPlugin(t, other.hostPath("device-plugins"), "dgx2")
	must(t, cluster.AwaitPhaseOf(t.Context(), other.name, v1alpha1.PhaseObserving))
	must(t, cluster.AwaitHolder(t.Context(), pods[0]))
	start(1, true)

	stopOther()
	awaitPreset(t, other, "dgx2")
	start(2, false)
	start(1, false, lab.Holding(other.name, busy.First()))
	must(t, restartKubelet(t.Context(), other))
	start(3, false)

	startOtherPlugin(t, 16)
	_, err := cluster.AwaitEvent(t.Context(), nodeObject(t, other), names.ReasonDisplaced, "has been displaced")
	must(t, err)
	// The kubelet may drop the newcomer when our connection ends, until we have handed over.
	must(t, lab.Until(t.Context(), func() error {
		if !strings.Contains(plugin.Log(), "handed over") {
			return errors.New("the plugin has not handed over")
		}
		return nil
	}))
	awaitAllocatable(t, other, 16)
	start(2, true)
	wantUndisturbed(t, append(pods, viaInit)...)
}

func nodeObject(t *testing.T, n *node) *corev1.Node {
	t.Helper()
	var object corev1.Node
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: n.name}, &object))
	return &object
}

func TestSlicesReplicasAndMountsReachContainers(t *testing.T) {
	use(t, map[*node]string{other: ""})
	config, root := other.hostPath("config.yaml"), other.hostPath("root")
	write := func(path, text string) { must(t, renameio.WriteFile(path, []byte(text), 0o644)) }
	const flags = "flags: {migStrategy: mixed, nvidiaDevRoot: %q, " +
		"plugin: {deviceListStrategy: volume-mounts, deviceIDStrategy: index, passDeviceSpecs: true}}\n"
	write(config, fmt.Sprintf(flags, root))
	must(t, os.MkdirAll(root+"/dev", 0o750))
	for i := range 8 { // each is /dev/null
		must(t, unix.Mknod(fmt.Sprint(root, "/dev/nvidia", i), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	}
	startOwnPlugin(t, other.hostPath("device-plugins"), "two-islands", "--config-file="+config)
	preset, _ := topology.Preset("two-islands")
	write(other.hostPath(topologyFile), preset.String()+"\nsimulate GPU0 mig 1g.5gb 1g.5gb\n")
	awaitAllocatable(t, other, 7)

	wantFiles := func(pod *corev1.Pod, want ...string) *corev1.Pod {
		t.Helper()
		script("echo /dev/nvidia* /var/run/nvidia-container-devices/* end; trap exit TERM; sleep 3600 & wait")(pod)
		got := visible(t, create(t, pod), "main")
		if !slices.Equal(got, []string{"/var/run/nvidia-container-devices"}) {
			t.Errorf("NVIDIA_VISIBLE_DEVICES is %v", got)
		}
		must(t, lab.Until(t.Context(), func() error {
			log := strings.ReplaceAll(kubectl(t, "logs", pod.Name), "/var/run/nvidia-container-devices/", "")
			if !strings.Contains(log, "\n"+strings.Join(want, " ")+" end") {
				return fmt.Errorf("%s printed %s", pod.Name, log)
			}
			return nil
		}))
		return pod
	}
	slice := wantFiles(lab.Pod("slice", 0, lab.Asking("nvidia.com/mig-1g.5gb", 1)), "/dev/nvidia0", "0:0")
	whole := wantFiles(lab.Pod("whole", 1), "/dev/nvidia1", "1")

	write(config, fmt.Sprintf(flags, root)+"sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 3}]}}")
	awaitAllocatable(t, other, 6*3)
	wantUndisturbed(t, slice, whole, wantFiles(lab.Pod("replicas", 2), "/dev/nvidia2 /dev/nvidia3", "2 3"))
}

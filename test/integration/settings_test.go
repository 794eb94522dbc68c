package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const timeSliced = "version: v1\nsharing:\n  timeSlicing:\n    resources: [{name: nvidia.com/gpu, replicas: 4}]\n"

func wantFailed(t *testing.T, pod *corev1.Pod, words string) {
	t.Helper()
	must(t, cluster.AwaitPhase(t.Context(), pod, corev1.PodFailed, corev1.PodRunning))
	wantWords(t, pod.Status.Message, words)
}

func awaitLog(t *testing.T, daemon *lab.Daemon, words string) {
	t.Helper()
	must(t, daemon.Await(t.Context(), func() error {
		if log := daemon.Log(); !strings.Contains(log, words) {
			return fmt.Errorf("no %q in:\n%s", words, log)
		}
		return nil
	}))
}

func TestTheConfigChangesLiveAndABadOneIsNotApplied(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "default"), "")
	shared := writeFile(t, filepath.Join(dir, "shared"), timeSliced+"    renameByDefault: true\ncolour: blue\n")
	node := addNode(t, "two-islands", "--config-dir="+dir)
	label := func(value string) { kubectl(t, "label", "--overwrite", "node", node.Name, names.ConfigLabel+value) }
	object, whole := getNode(t, node.Name), hold(t, node, []int{0})

	label("=shared")
	wantDevices(t, node.Kubelet, "nvidia.com/gpu.shared", 7*4) // a pod still has GPU 0 to itself
	wantDevices(t, node.Kubelet, names.GPUResource, 0)
	wantEvent(t, object, names.ReasonConfigIgnored, `"colour"`)
	must(t, cluster.Remove(t.Context(), whole))
	wantDevices(t, node.Kubelet, "nvidia.com/gpu.shared", 8*4)

	writeFile(t, shared, "flags: {migStrategy: most}")
	wantEvent(t, object, names.ReasonConfigInvalid, shared, `not "most"`)
	writeFile(t, shared, "sharing: {mps: {resources: [{name: gpu, replicas: 2}]}}")
	wantEvent(t, object, names.ReasonConfigInvalid, "does not support MPS")
	label("=absent")
	wantEvent(t, object, names.ReasonConfigInvalid, `names the config "absent"`)
	replica := submit(t, 0, lab.Asking("nvidia.com/gpu.shared", 1), lab.On(node.Name))
	wantGPUs(t, replica, node, "0")

	label("-")
	wantDevices(t, node.Kubelet, names.GPUResource, 7) // and now a replica's pod runs there
	wantGPUs(t, submit(t, 4, lab.On(node.Name)), node, "4,5,6,7")
}

func TestSIGHUPReloadsAndTheEnvironmentOutranksTheFile(t *testing.T) {
	t.Setenv("DEVICE_LIST_STRATEGY", "cdi-cri")
	config := writeFile(t, "", "flags: {gdsEnabled: true, plugin: {deviceListStrategy: envvar}}")
	node := addNode(t, "two-islands", "--config-file="+config)
	must(t, node.Plugin.Signal(syscall.SIGHUP))
	wantEvent(t, getNode(t, node.Name), names.ReasonConfigApplied)
	pod := submit(t, 1, lab.On(node.Name))
	wantGPUs(t, pod, node, "void")
	reply := node.Reply(pod.UID, "main")
	if reply.GetCdiDevices()[0].GetName() != "k8s.device-plugin.nvidia.com/gpu=0" ||
		reply.GetEnvs()["NVIDIA_GDS"] != "enabled" {
		t.Errorf("the reply is %v", reply)
	}
}

func TestReplicasAreNeverLinked(t *testing.T) {
	config := writeFile(t, "", timeSliced)
	node, linked := addSharedNode(t, "two-islands", "--config-file="+config), addNode(t, "two-islands")
	awaitMarks(t, node.Name, "[] 1 nvlink")
	wantWords(t, islands(t, "show", node.Name), "shared 4 x nvidia.com/gpu", "No islands")
	hold(t, linked, []int{0, 1, 2, 3, 4, 5, 6, 7})

	pod := submit(t, 2, lab.On(node.Name, linked.Name))
	if wantGPUs(t, pod, node, "0,1"); pod.Annotations[names.QualityAnnotation] != "" {
		t.Errorf("its annotations are %v", pod.Annotations)
	}
	wantTurnedAway(t, submit(t, 2, lab.On(node.Name), lab.WithPolicy(names.Require)), "slices or replicas")
	wantGPUs(t, submit(t, 1, lab.On(node.Name), lab.WithPolicy(names.Require)), node, "2")
	wantFailed(t, submit(t, 2, lab.BoundTo(node.Name), lab.WithPolicy(names.Require)), "never linked")

	writeFile(t, config, timeSliced+"    failRequestsGreaterThanOne: true\n")
	wantEvent(t, getNode(t, node.Name), names.ReasonConfigApplied)
	wantFailed(t, submit(t, 2, lab.On(node.Name)), "failRequestsGreaterThanOne")
	wantGPUs(t, submit(t, 1, lab.On(node.Name)), node, "3")
}

// addSharedNode is addNode for one whose nvidia.com/gpu are slices or replicas.
func addSharedNode(t *testing.T, topologyFile string, flags ...string) *lab.Node {
	t.Helper()
	node := startNode(t, topologyFile, flags)
	awaitVerdict(t, extender, lab.Pod("probe", 2, lab.WithPolicy(names.Require)), node.Name, "slices or replicas")
	return node
}

func TestWholeGPUsKeepTheirIslandsBesideSlices(t *testing.T) {
	file := writeMatrix(t, "", "simulate GPU0 mig 1g.5gb 1g.5gb+me", "simulate GPU1 mig 1g.5gb")
	node := addNode(t, file, "--mig-strategy=mixed")
	awaitMarks(t, node.Name, "[[2,3],[4,5,6,7]] 4 nvlink")
	wantDevices(t, node.Kubelet, "nvidia.com/mig-1g.5gb.me", 1)
	wantGPUs(t, submit(t, 0, lab.Asking("nvidia.com/mig-1g.5gb", 2), lab.On(node.Name)), node, "0:0,1:0")
	all := submit(t, 6, lab.On(node.Name), lab.WithPolicy(names.Auto))
	wantGPUs(t, all, node, "2,3,4,5,6,7")
	must(t, cluster.Remove(t.Context(), all))
	wantGPUs(t, submit(t, 4, lab.On(node.Name)), node, "4,5,6,7")
}

func TestTheStrategySingleFollowsTheMIGLayout(t *testing.T) {
	file := writeMatrix(t, "")
	node := addNode(t, file, "--mig-strategy=single")
	var lines []string
	for i := range 8 {
		lines = append(lines, fmt.Sprintf("simulate GPU%d mig 3g.20gb 3g.20gb", i))
	}
	writeMatrix(t, file, lines[:3]...)
	wantEvent(t, getNode(t, node.Name), names.ReasonDiscoveryFailed, "serving no devices", "on for 0-2")
	wantDevices(t, node.Kubelet, names.GPUResource, 0)
	writeMatrix(t, file, lines...)
	wantDevices(t, node.Kubelet, names.GPUResource, 16)
	wantGPUs(t, submit(t, 2, lab.On(node.Name)), node, "0:0,0:1")
}

func TestThePluginWaitsForTheOperatorAndForADriver(t *testing.T) {
	kubelet, err := cluster.StartKubelet(t.Context(), unique("node"), nil)
	must(t, err)
	marks, file := t.TempDir(), filepath.Join(t.TempDir(), "later")
	plugin, err := cluster.StartPlugin(t.Context(), kubelet.Name, "", kubelet.PodResourcesSocket,
		"--kubelet-socket="+filepath.Join(kubelet.PluginDir, "kubelet.sock"),
		"--topology-file="+file, "--operator-validations="+marks, "--fail-on-init-error=false", "--pass-device-specs")
	must(t, err)
	t.Cleanup(plugin.Kill)
	awaitLog(t, plugin, "has not validated the container toolkit")
	writeFile(t, filepath.Join(marks, "toolkit-ready"), "")
	writeFile(t, filepath.Join(marks, "driver-ready"), "NVIDIA_DRIVER_ROOT=/run/nvidia/driver\n")
	awaitLog(t, plugin, "idling until there are GPUs")
	must(t, plugin.AwaitReady(t.Context()))
	writeMatrix(t, file)
	wantDevices(t, kubelet, names.GPUResource, 8)

	pod := submit(t, 1, lab.BoundTo(kubelet.Name))
	wantGPUs(t, pod, &lab.Node{Kubelet: kubelet}, inventory.MadeUpUUID(kubelet.Name, 0))
	specs := kubelet.Reply(pod.UID, "main").GetDevices()
	if len(specs) == 0 || specs[len(specs)-1].GetHostPath() != "/run/nvidia/driver/dev/nvidia0" {
		t.Errorf("the device specs are %v", specs)
	}
}

func TestTwoReplicasComeFromTwoGPUsOrThePodIsTold(t *testing.T) {
	const config = "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}"
	node := addSharedNode(t, "ring4", "--config-file="+writeFile(t, "", config))
	wantGPUs(t, submit(t, 3, lab.On(node.Name)), node, "0,1,2")
	apart := submit(t, 2, lab.On(node.Name))
	wantGPUs(t, apart, node, "0,3")
	must(t, cluster.Remove(t.Context(), apart))
	doubled := submit(t, 5, lab.On(node.Name))
	wantGPUs(t, doubled, node, "0,1,2,3")
	wantEvent(t, doubled, names.ReasonSameGPU, "container main has several replicas of one GPU")
}

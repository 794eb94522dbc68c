//go:build gpu

// Package gpu checks the built plugin against a real NVIDIA driver. It needs a machine with a GPU, and nvcc.
package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestThePluginAgreesWithNvidiaSMI(t *testing.T) {
	//nolint:usetesting // t.TempDir is too long for the path of a socket
	ctx, dir := t.Context(), must(os.MkdirTemp("", "gpu-islands-gpu-"))
	defer os.RemoveAll(dir)
	// A machine without Go or a network can be given the output of make build, and the tools in .tools/bin.
	programs := lab.ProgramsAt(must(lab.Root()), os.Getenv("GPU_ISLANDS_COMMANDS"))
	if programs.Commands == "" {
		programs = must(lab.Prepare(ctx, filepath.Join(dir, "bin"), lab.Tools...))
	}
	cluster := must(lab.Start(ctx, programs, dir, lab.Options{}))
	defer cluster.Stop()
	must(cluster.StartProject(ctx))
	specs, config := filepath.Join(dir, "cdi"), filepath.Join(dir, "config.yaml")
	write := func(text string) { must(0, renameio.WriteFile(config, []byte(text), 0o600)) }
	const flags = "flags: {migStrategy: single, " +
		"plugin: {deviceListStrategy: [envvar, cdi-cri], passDeviceSpecs: true}}\n"
	write(flags)
	node := must(cluster.AddNode(ctx, "node", nil, "--cdi-dir="+specs, "--config-file="+config))

	uuids := strings.Fields(must(lab.Output(ctx, "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")))
	if !slices.Equal(node.Devices(names.GPUResource), uuids) {
		t.Errorf("the plugin serves %v, and nvidia-smi lists %v", node.Devices(names.GPUResource), uuids)
	}

	pod := lab.Pod("pod", len(uuids))
	var report v1alpha1.GPUTopology
	must(0, cluster.Client.Create(ctx, pod))
	must(0, cluster.AwaitRunning(ctx, pod))
	must(0, cluster.Client.Get(ctx, client.ObjectKey{Name: "node"}, &report))
	got, want := node.Visible(pod.UID, "main"), strings.Join(uuids, ",")
	if got != want || pod.Annotations[names.GPUsAnnotation] != want {
		t.Errorf("the pod was promised %s and given %s, want %s", pod.Annotations[names.GPUsAnnotation], got, want)
	}

	text := must(lab.Output(ctx, "nvidia-smi", "topo", "-m"))
	printed, _, err := topology.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	discovered := must(report.Spec.Topology())
	for i := range printed.Len() {
		for j := range printed.Len() {
			if got, want := discovered.Link(i, j).String(), printed.Link(i, j).String(); got != want {
				t.Errorf("GPU%d to GPU%d is %s, and nvidia-smi prints %s", i, j, got, want)
			}
		}
	}
	if len(report.Status.Unhealthy)+len(report.Status.Warnings) > 0 {
		t.Errorf("the plugin finds fault: %+v", report.Status)
	}
	reply := node.Reply(pod.UID, "main")
	checkDevices(t, specs, reply)
	runCUDA(t, dir, node.Visible(pod.UID, "main"))

	must(0, cluster.Remove(ctx, pod))
	write(flags + "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}")
	must(0, lab.Until(ctx, func() error {
		if devices := node.Devices(names.GPUResource); len(devices) != 2*len(uuids) || devices[1] != uuids[0]+"::1" {
			return fmt.Errorf("with time-slicing, the plugin serves %v", devices)
		}
		return nil
	}))
	if err := node.Plugin.Stop(); err != nil {
		t.Error(err)
	}
	t.Logf("%v\n%+v\n%+v\n%s\n%s", reply, report.Spec, report.Status, text, node.Plugin.Log())
}

// checkDevices has the CDI library validate the specs, and give the reply's devices to a container's configuration.
func checkDevices(t *testing.T, specs string, reply *pluginapi.ContainerAllocateResponse) {
	t.Helper()
	cache := must(cdi.NewCache(cdi.WithSpecDirs(specs), cdi.WithAutoRefresh(false)))
	must(0, cache.Refresh())
	var container oci.Spec
	for _, device := range reply.GetCdiDevices() {
		must(cache.InjectDevices(&container, device.GetName()))
	}
	var injected []string
	for _, device := range container.Linux.Devices {
		injected = append(injected, device.Path)
	}
	for _, spec := range reply.GetDevices() {
		if _, err := os.Stat(spec.GetHostPath()); err != nil || !slices.Contains(injected, spec.GetContainerPath()) {
			t.Errorf("the device spec %v is not among those of CDI, %v: %v", spec, injected, err)
		}
	}
	for _, mount := range container.Mounts {
		must(os.Stat(mount.Source))
	}
	isCUDA := func(m oci.Mount) bool { return strings.Contains(m.Source, "libcuda.so") }
	if len(reply.GetDevices()) < 2 || !slices.ContainsFunc(container.Mounts, isCUDA) {
		t.Errorf("device specs %v, CDI mounts %v", reply.GetDevices(), container.Mounts)
	}
	t.Logf("CDI gives %v and %d mounts", injected, len(container.Mounts))
}

// runCUDA runs a kernel on the first of the GPUs, and checks that CUDA knows it by the same UUID.
func runCUDA(t *testing.T, dir, visible string) {
	t.Helper()
	program := filepath.Join(dir, "sum")
	must(lab.Output(t.Context(), "nvcc", "-o", program, filepath.Join(must(lab.Root()), "test/gpu/testdata/sum.cu")))
	got := must(lab.Output(t.Context(), "env", "CUDA_VISIBLE_DEVICES="+visible, program))
	first, _, _ := strings.Cut(visible, ",")
	if want := strings.ReplaceAll(first, "-", "") + " 32640\n"; got != want {
		t.Errorf("the CUDA program printed %q, want %q", got, want)
	}
	t.Log("CUDA:", got)
}

// Package integration runs the project's commands against a real kube-apiserver and kube-scheduler,
// under the chart's accounts, with kubelet stand-ins. The tests share a cluster and run one after
// another, since any change to a node makes kube-scheduler retry the pods that wait.
package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
	"github.com/gpu-islands/gpu-islands/test/standin"
)

var (
	cluster  *lab.Cluster
	extender *lab.Daemon
	kubectl  func(testing.TB, ...string) string
	serial   int
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "gpu-islands-test-")
	if err != nil {
		return err
	}
	programs, err := lab.Prepare(ctx, filepath.Join(dir, "bin"), append(lab.Tools, "promtool")...)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	if cluster, err = lab.Start(ctx, programs, dir, lab.Options{}); err != nil {
		return err
	}
	defer cluster.Stop()
	kubectl = cluster.MustKubectl
	if extender, err = cluster.StartProject(ctx); err != nil {
		return err
	}
	status := m.Run()
	cluster.Stop()
	if races := cluster.Races(); status != 0 || races != nil {
		return errors.Join(races, fmt.Errorf("the logs are in %s", dir))
	}
	return os.RemoveAll(dir)
}

var must = lab.Must

func until(t *testing.T, check func() error) {
	t.Helper()
	must(t, lab.Until(t.Context(), check))
}

func unique(prefix string) string {
	serial++
	return prefix + "-" + strconv.Itoa(serial)
}

// startNode adds a node whose plugin reads the given file or preset, and names GPUs by index.
func startNode(t *testing.T, topologyFile string, flags []string) *lab.Node {
	t.Helper()
	flags = append(flags, "--topology-file="+topologyFile, "--device-id-strategy=index")
	node, err := cluster.AddNode(t.Context(), unique("node"), nil, flags...)
	must(t, err)
	t.Cleanup(node.Plugin.Kill)
	return node
}

// addNode is startNode for a node with whole GPUs.
// It also waits for the extender, which takes a node that it has not heard of for another plugin's.
func addNode(t *testing.T, topologyFile string, flags ...string) *lab.Node {
	t.Helper()
	node := startNode(t, topologyFile, flags)
	awaitVerdict(t, extender, lab.Pod("probe", 65), node.Name, "too few GPUs")
	return node
}

// addLabelledNode is addNode for a node that has labels from its start.
func addLabelledNode(t *testing.T, topologyFile string, labels map[string]string) *lab.Node {
	t.Helper()
	node, err := cluster.AddNode(t.Context(), unique("node"), labels, "--topology-file="+topologyFile)
	must(t, err)
	t.Cleanup(node.Plugin.Kill)
	awaitVerdict(t, extender, lab.Pod("probe", 65), node.Name, "too few GPUs")
	return node
}

// addOtherNode adds a node of 8 GPUs that another plugin serves.
func addOtherNode(t *testing.T) *standin.Kubelet {
	t.Helper()
	kubelet, err := cluster.StartKubelet(t.Context(), unique("other"), nil)
	must(t, err)
	startOtherPlugin(t, kubelet)
	return kubelet
}

func startOtherPlugin(t *testing.T, kubelet *standin.Kubelet) (stop func()) {
	t.Helper()
	stop, err := standin.StartOtherPlugin(t.Context(), kubelet.PluginDir, kubelet.Name, 8)
	must(t, err)
	t.Cleanup(stop)
	until(t, func() error {
		if gpus := getNode(t, kubelet.Name).Status.Allocatable[names.GPUResource]; gpus.Value() != 8 {
			return errors.New("the other plugin has not registered")
		}
		return nil
	})
	return stop
}

// handWritten returns a GPUTopology that no plugin looks after.
func handWritten(t *testing.T, node, preset string) *v1alpha1.GPUTopology {
	t.Helper()
	report, err := lab.HandWritten(node, preset)
	must(t, err)
	return report
}

func getNode(t *testing.T, name string) *corev1.Node {
	t.Helper()
	var node corev1.Node
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: name}, &node))
	return &node
}

func getReport(t *testing.T, name string) *v1alpha1.GPUTopology {
	t.Helper()
	var report v1alpha1.GPUTopology
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: name}, &report))
	return &report
}

func submit(t *testing.T, gpus int, options ...lab.PodOption) *corev1.Pod {
	t.Helper()
	pod := lab.Pod(unique("pod"), gpus, options...)
	must(t, cluster.Client.Create(t.Context(), pod))
	t.Cleanup(func() {
		err := cluster.Client.Delete(context.WithoutCancel(t.Context()), pod, client.GracePeriodSeconds(0))
		must(t, client.IgnoreNotFound(err))
	})
	return pod
}

// wantGPUs waits for the pod to run, and checks its node and what its container was given.
func wantGPUs(t *testing.T, pod *corev1.Pod, node *lab.Node, want string) {
	t.Helper()
	must(t, cluster.AwaitRunning(t.Context(), pod))
	if got := node.Visible(pod.UID, "main"); got != want {
		t.Fatalf("%s is on %s; on %s it has GPUs %q, want %q", pod.Name, pod.Spec.NodeName, node.Name, got, want)
	}
}

func wantTurnedAway(t *testing.T, pod *corev1.Pod, words string) {
	t.Helper()
	_, err := cluster.AwaitTurnedAway(t.Context(), pod, words)
	must(t, err)
}

// fragmented returns a two-islands node on which GPUs 2, 3, 6 and 7 are free, and the pod on 0 and 1.
func fragmented(t *testing.T) (node *lab.Node, left *corev1.Pod) {
	t.Helper()
	node = addNode(t, "two-islands")
	hold(t, node, []int{4, 5})
	return node, hold(t, node, []int{0, 1})
}

// hold runs a pod on exactly these GPUs.
func hold(t *testing.T, node *lab.Node, gpus []int, options ...lab.PodOption) *corev1.Pod {
	t.Helper()
	pod := submit(t, len(gpus), append(options, lab.Holding(node.Name, gpus...))...)
	wantGPUs(t, pod, node, strings.Trim(strings.ReplaceAll(fmt.Sprint(gpus), " ", ","), "[]"))
	must(t, cluster.AwaitHolder(t.Context(), pod))
	return pod
}

// writeFile replaces a file atomically, and returns its path. Without a path it makes a new file.
func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "file")
	}
	must(t, renameio.WriteFile(path, []byte(text), 0o600))
	return path
}

// writeMatrix writes the preset two-islands, followed by more lines.
func writeMatrix(t *testing.T, path string, lines ...string) string {
	t.Helper()
	preset, _ := topology.Preset("two-islands")
	return writeFile(t, path, preset.String()+"\n"+strings.Join(lines, "\n"))
}

func wantEvent(t *testing.T, about client.Object, reason string, words ...string) {
	t.Helper()
	_, err := cluster.AwaitEvent(t.Context(), about, reason, words...)
	must(t, err)
}

// wantDevices waits until the kubelet has this many healthy devices of a resource.
func wantDevices(t *testing.T, node *standin.Kubelet, resource string, want int) {
	t.Helper()
	until(t, func() error {
		if got := node.Devices(resource); len(got) != want {
			return fmt.Errorf("%s has the healthy %s %v, want %d", node.Name, resource, got, want)
		}
		return nil
	})
}

// islands runs the kubectl plugin, and returns its output with single spaces.
func islands(t *testing.T, args ...string) string {
	t.Helper()
	args = append(args, "--kubeconfig", cluster.Kubeconfig)
	out, err := lab.Output(t.Context(), cluster.Command("kubectl-islands"), args...)
	must(t, err)
	return strings.Join(strings.Fields(out), " ")
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func metricsOf(t *testing.T, daemon *lab.Daemon) string {
	t.Helper()
	text, err := daemon.Get(t.Context(), "/metrics")
	must(t, err)
	return text
}

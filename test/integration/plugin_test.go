package integration

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// awaitMarks waits for the node's islands annotation, largest-island label and interconnect label.
func awaitMarks(t *testing.T, name, want string) {
	t.Helper()
	until(t, func() error {
		node := getNode(t, name)
		got := strings.TrimSpace(node.Annotations[names.IslandsAnnotation] + " " +
			node.Labels[names.LargestIslandLabel] + " " + node.Labels[names.InterconnectLabel])
		if got != want {
			return fmt.Errorf("%s is marked %q, want %q", name, got, want)
		}
		return nil
	})
}

// awaitRow waits for the node's row in kubectl's table, less its name and age.
func awaitRow(t *testing.T, name, want string) {
	t.Helper()
	until(t, func() error {
		row, err := cluster.Kubectl(t.Context(), "get", "gputopologies", name, "--no-headers")
		if cells := strings.Fields(row); err == nil && strings.Join(cells[1:len(cells)-1], " ") != want {
			err = fmt.Errorf("the row is %q, want %q", row, want)
		}
		return err
	})
}

func TestPublishesEachKindOfNode(t *testing.T) {
	for preset, want := range map[string]string{
		"dgx1-v100": "[[0,1,2,3],[0,4],[1,5],[2,6],[3,7],[4,5,6,7]] 4 nvlink",
		"hgx-h100":  "[[0,1,2,3,4,5,6,7]] 8 nvswitch",
		"pcie":      "[] 1 pcie",
	} {
		node := addNode(t, preset)
		awaitMarks(t, node.Name, want)
		owners := getReport(t, node.Name).OwnerReferences
		if len(owners) != 1 || owners[0].UID != getNode(t, node.Name).UID {
			t.Errorf("%s: owners %v", preset, owners)
		}
	}
}

func TestPublishesHoldersAndUndoesEdits(t *testing.T) {
	node, left := fragmented(t)
	awaitRow(t, node.Name, "Tesla V100-SXM2-32GB 8 4 2 0 [0-3] [4-7] Serving")
	must(t, cluster.Remove(t.Context(), left))
	const row = "Tesla V100-SXM2-32GB 8 6 4 0 [0-3] [4-7] Serving"
	awaitRow(t, node.Name, row)

	kubectl(t, "patch", "gputopology", node.Name, "--type=merge",
		"--patch", `{"status":{"holders":null,"summary":{"free":8}}}`)
	awaitRow(t, node.Name, row)
	kubectl(t, "delete", "gputopology", node.Name, "--wait=false")
	awaitRow(t, node.Name, row)

	// Repairing the Node takes a round of publishing, which must not write an unchanged GPUTopology.
	before := topologyWrites(t)
	kubectl(t, "label", "node", node.Name, names.LargestIslandLabel+"-")
	awaitMarks(t, node.Name, "[[0,1,2,3],[4,5,6,7]] 4 nvlink")
	if after := topologyWrites(t); after != before {
		t.Errorf("the API server's counts went from\n%s\nto\n%s", before, after)
	}
}

func topologyWrites(t *testing.T) (counts string) {
	t.Helper()
	for line := range strings.Lines(kubectl(t, "get", "--raw", "/metrics")) {
		succeeded := strings.HasPrefix(line, `apiserver_request_total{code="200"`)
		if succeeded && strings.Contains(line, `resource="gputopologies"`) && strings.Contains(line, `verb="PUT"`) {
			counts += line
		}
	}
	if counts == "" {
		t.Fatal("the API server counts no writes at all")
	}
	return counts
}

func TestFollowsTheTopologyFile(t *testing.T) {
	file := writeFile(t, "", "")
	write := func(text string) { writeFile(t, file, text) }
	write("GPU0 GPU1 GPU2\r\nGPU0 X SYS NV4\r\nGPU1 SYS X SYS\r\nGPU2 NV4 SYS X\r\n")
	node := addNode(t, file)
	awaitMarks(t, node.Name, "[[0,2]] 2 nvlink")

	write("GPU0 GPU1 GPU2\nGPU0 X SYS NV4\n")
	event, err := cluster.AwaitEvent(t.Context(), getNode(t, node.Name), names.ReasonDiscoveryFailed)
	if err != nil || !strings.Contains(event.Message, "line 2: the matrix is truncated") {
		t.Errorf("event %q, %v", event.Message, err)
	}
	wantGPUs(t, submit(t, 2, lab.On(node.Name)), node, "0,2")

	write("GPU0 GPU1 GPU2 GPU3\nGPU0 X NV1 NV1 NV1\nGPU1 NV1 X NV1 NV1\nGPU2 NV1 NV1 X NV1\nGPU3 NV1 NV1 NV1 X\n")
	awaitMarks(t, node.Name, "[[0,1,2,3]] 4")
	wantGPUs(t, submit(t, 2, lab.On(node.Name)), node, "1,3")
}

func TestRegistersAgainAfterEachKubeletRestart(t *testing.T) {
	node := addNode(t, "two-islands")
	for i := range 3 {
		must(t, node.Restart())
		until(t, func() error {
			if node.PluginClient() == nil {
				return errors.New("the plugin has not registered")
			}
			return nil
		})
		wantGPUs(t, submit(t, 1, lab.On(node.Name)), node, fmt.Sprint(i))
	}
}

func TestAnUnknownDeviceIDFailsOnlyItsCall(t *testing.T) {
	node := addNode(t, "two-islands")
	_, err := node.PluginClient().Allocate(t.Context(), &pluginapi.AllocateRequest{
		ContainerRequests: []*pluginapi.ContainerAllocateRequest{
			{DevicesIds: []string{node.Devices(names.GPUResource)[0], "GPU-nonsense"}},
		},
	})
	if err == nil || !strings.Contains(err.Error(), `unknown device ID "GPU-nonsense"`) {
		t.Errorf("error = %v", err)
	}
	wantGPUs(t, submit(t, 4, lab.On(node.Name)), node, "0,1,2,3")
}

func TestAStoppedPluginClosesItsNodeUntilItIsBack(t *testing.T) {
	node := addNode(t, "two-islands")
	must(t, node.Plugin.Stop())
	awaitVerdict(t, extender, lab.Pod("probe", 1), node.Name, "device plugin has stopped")
	pod := submit(t, 4, lab.On(node.Name))
	must(t, node.Plugin.Start())
	wantGPUs(t, pod, node, "0,1,2,3")
}

func TestADisabledNodeGoesBackToTheOtherPlugin(t *testing.T) {
	node := addNode(t, "two-islands")
	awaitMarks(t, node.Name, "[[0,1,2,3],[4,5,6,7]] 4 nvlink")
	// The plugin puts its own label back, which shows that it has seen the other go.
	kubectl(t, "label", "node", node.Name, names.EnabledLabel+"-", names.LargestIslandLabel+"-")
	awaitMarks(t, node.Name, "[[0,1,2,3],[4,5,6,7]] 4 nvlink")
	must(t, node.Plugin.Stop())

	awaitMarks(t, node.Name, "")
	awaitVerdict(t, extender, lab.Pod("probe", 2, required), node.Name, "another device plugin serves this node")
}

func TestThePluginExplainsWhyItCannotStart(t *testing.T) {
	other := addOtherNode(t)
	common := []string{
		"--kubeconfig=" + cluster.Kubeconfig, "--metrics-bind-address=0", "--node-name=" + other.Name,
		"--topology-file=pcie", "--mig-strategy=single",
		"--device-plugin-dir=" + other.PluginDir, "--pod-resources-socket=" + other.PodResourcesSocket,
	}
	const mps = "sharing: {mps: {resources: [{name: gpu, replicas: 2}]}}"
	for want, flag := range map[string]string{
		"does not support Tegra":      "-device-discovery-strategy=tegra",
		"does not support MPS":        "--config-file=" + writeFile(t, "", mps),
		"reading the config file":     "--config-file=/absent",
		"IMEX channel 0 is required":  "--config-file=" + writeFile(t, "", "imex: {channelIDs: [0], required: true}"),
		"use the strategy mixed":      "--topology-file=" + writeMatrix(t, "", "simulate GPU0 mig 1g.5gb"),
		"device-plugin directory":     "--device-plugin-dir=" + filepath.Join(other.PluginDir, "absent"),
		"neither a file nor a preset": "--topology-file=dgx3",
		"--node-name is required":     "--node-name=",
		"use one of [uuid index]":     "--device-id-strategy=minor",
		"reading the kubeconfig":      "--kubeconfig=" + filepath.Join(other.PluginDir, "absent"),
	} {
		_, err := lab.Output(t.Context(), cluster.Command("device-plugin"), append(common, flag)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", flag, err, want)
		}
	}
	err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: other.Name}, &v1alpha1.GPUTopology{})
	if !apierrors.IsNotFound(err) {
		t.Errorf("a plugin that did not start has published something: %v", err)
	}
}

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// writeCDISpec describes each GPU as /dev/null, since a plugin without a driver writes no spec.
func writeCDISpec(t *testing.T, n *node, gpus int) {
	t.Helper()
	spec := specs.Spec{Version: "0.5.0", Kind: names.CDIVendor + "/gpu"}
	for i := range gpus {
		nodes := []*specs.DeviceNode{{Path: fmt.Sprint("/dev/nvidia", i), HostPath: "/dev/null"}}
		device := specs.Device{Name: fmt.Sprint(i), ContainerEdits: specs.ContainerEdits{DeviceNodes: nodes}}
		spec.Devices = append(spec.Devices, device)
	}
	text, err := json.Marshal(spec)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(n.home, "cdi", "gpus.json"), text, 0o600))
}

func TestAContainerGetsItsGPUsThroughCDI(t *testing.T) {
	for name, test := range map[string]struct {
		flags []string
		want  string
	}{
		"cdi-cri":         {[]string{"--device-list-strategy=cdi-cri"}, "/dev/nvidia2 /dev/nvidia3"},
		"cdi-annotations": {[]string{"--device-list-strategy=cdi-annotations"}, "/dev/nvidia2 /dev/nvidia3"},
		// The runtime does not know this prefix. The variable then keeps a CUDA image from taking all GPUs.
		"ignored": {[]string{"--device-list-strategy=cdi-annotations", "--cdi-annotation-prefix=a.b/"}, "/dev/nvidia*"},
	} {
		t.Run(name, func(t *testing.T) {
			use(t, map[*node]string{other: ""})
			writeCDISpec(t, other, 8)
			flags := append([]string{"--device-id-strategy=index"}, test.flags...)
			startOwnPlugin(t, other.hostPath("device-plugins"), "bridged-pairs", flags...)
			awaitPreset(t, other, "bridged-pairs")
			report := script(`echo "<$NVIDIA_VISIBLE_DEVICES" /dev/nvidia* ">"`)
			pod := create(t, lab.Pod("pod", 2, lab.Holding(other.name, 2, 3), report))
			must(t, cluster.AwaitPhase(t.Context(), pod, corev1.PodSucceeded))
			if log := kubectl(t, "logs", pod.Name); !strings.Contains(log, "<void "+test.want+" >") {
				t.Errorf("the container printed %s", log)
			}
		})
	}
}

// Package simulated runs the built plugin on NVIDIA's simulated libnvidia-ml, which is no hardware. The tests are
// skipped unless NVML_SIMULATOR names a folder that has that library and its profiles, the latter in configs/.
package simulated

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

var must = lab.Must

type machine struct {
	*lab.Node
	t       *testing.T
	cluster *lab.Cluster
	// overrides is the file of faults, which the library reads every second.
	overrides string
}

func start(t *testing.T, cluster *lab.Cluster, name, profile, overrides string) machine {
	t.Helper()
	m := machine{t: t, cluster: cluster, overrides: filepath.Join(t.TempDir(), "overrides.yaml")}
	m.inject(overrides)
	folder := os.Getenv("NVML_SIMULATOR")
	t.Setenv("LD_LIBRARY_PATH", folder)
	t.Setenv("MOCK_NVML_CONFIG", filepath.Join(folder, "configs", "mock-nvml-config-"+profile+".yaml"))
	t.Setenv("MOCK_NVML_OVERRIDES", m.overrides)
	var err error
	m.Node, err = cluster.AddNode(t.Context(), name, nil, "--recovery-time=1s", "--device-id-strategy=index")
	must(t, err)
	t.Cleanup(m.Plugin.Kill)
	return m
}

func (m machine) inject(overrides string) {
	must(m.t, renameio.WriteFile(m.overrides, []byte(overrides), 0o600))
}

// await takes the start of "REASON USABLE ISLANDS MESSAGE", of which the first and last are the Node's condition's.
func (m machine) await(want string) {
	m.t.Helper()
	must(m.t, m.Plugin.Await(m.t.Context(), func() error {
		var node corev1.Node
		var report v1alpha1.GPUTopology
		key, api := client.ObjectKey{Name: m.Name}, m.cluster.Client
		err := errors.Join(api.Get(m.t.Context(), key, &node), api.Get(m.t.Context(), key, &report))
		i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == names.FaultyCondition
		})
		if err != nil || i < 0 {
			return errors.Join(err, errors.New("the Node has no condition"))
		}
		condition, usable := node.Status.Conditions[i], node.Status.Allocatable[names.GPUResource]
		got := fmt.Sprintln(condition.Reason, &usable, report.Status.Summary.Islands, condition.Message)
		if !strings.HasPrefix(got, want) || condition.Reason == "NoFault" && len(report.Status.Warnings) > 0 {
			return fmt.Errorf("got %s with the warnings %q, want %s", got, report.Status.Warnings, want)
		}
		return nil
	}))
}

func TestOnTheSimulatedLibrary(t *testing.T) {
	if os.Getenv("NVML_SIMULATOR") == "" {
		t.Skip("NVML_SIMULATOR is not set")
	}
	dir, err := os.MkdirTemp("", "gpu-islands-nvml-") //nolint:usetesting // t.TempDir is too long for a socket
	must(t, err)
	defer os.RemoveAll(dir)
	programs, err := lab.Prepare(t.Context(), filepath.Join(dir, "bin"), lab.Tools...)
	must(t, err)
	cluster, err := lab.Start(t.Context(), programs, dir, lab.Options{})
	must(t, err)
	defer cluster.Stop()
	_, err = cluster.StartProject(t.Context())
	must(t, err)

	for profile, want := range map[string]string{
		"a100": "8 [0-7]", "h100": "8 [0-7]", "b200": "8", "gb200": "8 [0-7]", "gb300": "8 [0-7]",
		"l40s": "8 none", "t4": "4 none",
	} {
		t.Run(profile, func(t *testing.T) { start(t, cluster, profile, profile, "{}").await("NoFault " + want) })
	}
	for name, fault := range map[string]struct{ overrides, want string }{
		"lost":    {"failure: {mode: lost}", "Lost 7 [0,1,3-7] GPU 2"},
		"off-bus": {"failure: {mode: fallen_off_bus, xid: {code: 79}}", "Lost 7 [0,1,3-7] GPU 2"},
		"ecc":     {"failure: {mode: ecc_uncorrectable}", "XID 7 [0-7] GPU 2"},
		"remap":   {"remapped_rows: {pending: true}", "XID 7 [0-7] GPU 2"},
		"fabric":  {"fabric: {state: in_progress}", "NoFabric 7 [0,1,3-7] GPU 2"},
	} {
		overrides := `devices: {"2": {` + fault.overrides + "}}"
		t.Run(name, func(t *testing.T) {
			m := start(t, cluster, name, "h100", "{}")
			m.await("NoFault 8")
			m.inject(overrides)
			m.await(fault.want)
			pod := lab.Pod(name, 7, lab.On(m.Name), lab.WithPolicy(names.Require))
			must(t, errors.Join(cluster.Client.Create(t.Context(), pod), cluster.AwaitRunning(t.Context(), pod)))
			if got := m.Visible(pod.UID, "main"); got != "0,1,3,4,5,6,7" {
				t.Errorf("the pod got GPUs %s", got)
			}
			m.inject("{}")
			m.await("NoFault 8 [0-7]")
		})
		t.Run(name+"-at-start", func(t *testing.T) {
			start(t, cluster, name+"-at-start", "h100", overrides).await(fault.want)
		})
	}
}

// Package parity checks that the chart's defaults are never worse than stock Kubernetes. It plays a scenario twice on
// a real control plane, once under plain kube-scheduler and once under ours, and compares what became of the pods.
// Its own tests use kubelet stand-ins, and test/e2e plays the [Routine] scenarios on real kubelets.
package parity

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// Preset is the topology of a node of 8 GPUs. A scenario has at most one node of each, so it also names that node.
type Preset string

// The presets.
const (
	Islands  Preset = "two-islands"
	NVSwitch Preset = "hgx-h100"
	PCIe     Preset = "pcie"
)

// MixedFleet has a node of each preset.
var MixedFleet = []Preset{Islands, NVSwitch, PCIe}

// Scenario is something that happens in a cluster. Workloads are named by their Name throughout.
type Scenario struct {
	Name  string
	Fleet []Preset
	// Placed run on the same GPUs in both plays, before Act.
	Placed []Workload
	Act    func(*Stage)
	// Shortened is the one deadline that the scenario needs to see pass. The others keep their defaults, so that a pod
	// cannot start by the wrong rule.
	Shortened Deadline
	// StockStarts has the least number of pods of each workload that stock starts, besides the placed ones.
	StockStarts map[string]int
	// KeptOut is a workload of which we start no pod, because its gang does not fit or a reservation keeps it out.
	KeptOut string
	// Ours is what we expect of our scheduler, besides that it does no worse than stock.
	Ours []Expectation
}

// Site provides the nodes and the extender of a cluster. The cluster runs both schedulers and kube-controller-manager,
// and its webhook leaves pods with [lab.UnroutedLabel] alone.
type Site interface {
	// Nodes gives the test a node of each preset, with our plugin and no GPU in use, and returns their names.
	// No other node takes GPU pods until the test ends.
	Nodes(t *testing.T, fleet []Preset) map[Preset]string
	// Shorten runs the extender with [Deadline.HelmFlags].
	Shorten(t *testing.T, deadline Deadline)
}

// Run plays the scenario under both schedulers, and fails the test if ours does worse.
func (s Scenario) Run(t *testing.T, cluster *lab.Cluster, site Site) {
	site.Shorten(t, s.Shortened)
	var stock Outcome
	played := t.Run("stock", func(t *testing.T) {
		stage := s.play(t, cluster, site, corev1.DefaultSchedulerName)
		stock = stage.Await(s.checkStock)
		t.Log(stock)
	})
	if !played || stock == nil {
		t.Fatal("there is nothing to compare with")
	}
	t.Run("ours", func(t *testing.T) {
		stage := s.play(t, cluster, site, names.Project)
		ours := stage.Await(func(ours Outcome) error { return s.compare(stock, ours) })
		t.Log(ours)
	})
}

func (s Scenario) play(t *testing.T, cluster *lab.Cluster, site Site, scheduler string) *Stage {
	stage := newStage(t, cluster, site.Nodes(t, s.Fleet), scheduler)
	stage.place(s.Placed)
	s.Act(stage)
	return stage
}

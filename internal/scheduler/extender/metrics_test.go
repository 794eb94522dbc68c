package extender

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// A plugin that stops just after a deletion by force leaves the holder in its GPUTopology.
func TestADeletedPodIsNoSplitPod(t *testing.T) {
	c := fixture.New(t)
	report := fixture.Topology(t, "node", "two-islands")
	across := []string{report.Spec.GPUs[0].UUID, report.Spec.GPUs[4].UUID}
	report.Status.Holders = []v1alpha1.Holder{{Namespace: "default", UID: "old", GPUs: across, GoneBy: metav1.Now()}}
	c.AddNode(fixture.Node("node"), report)
	c.Add(fixture.On("15"))

	registry := prometheus.NewRegistry()
	registry.MustRegister(byNamespace{c.Cache})
	families, err := registry.Gather()
	lab.Must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		values[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}
	if values["gpu_islands_split_pods"] != 1 {
		t.Errorf("the metrics are %v, want one split pod", values)
	}
}

package deviceplugin

import (
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

func TestReplicasAreServedIfTheyFitInOneMessage(t *testing.T) {
	inv, _ := inventory.File{Name: "two-islands", Node: "node"}.Discover()
	for replicas, want := range map[int]int{2048: 16384, 16384: 0} {
		var settings config.Settings
		settings.TimeSlicing.Replicas = map[string]int{names.GPUResource: replicas}
		r, err := NewResources(settings, inv, func(string) bool { return true })
		if got := len(r.Devices[names.GPUResource]); got != want || (err != nil) != (want == 0) {
			t.Errorf("%d replicas give %d devices: %v", replicas, got, err)
		}
	}
}

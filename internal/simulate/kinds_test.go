package simulate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func TestKindsOfACluster(t *testing.T) {
	islands, pcie := allocator.New(preset("two-islands")), allocator.New(preset("pcie"))
	all := islands.Topology().All()
	kinds, leftOut := KindsOf([]ClusterNode{
		{"a", islands, all}, {"b", islands, all.Without(0)}, {"c", islands, all},
		{"d", pcie, topology.SetOf(0, 1)}, {"e", islands, 0}, {Name: "f"},
	})
	var got []string
	for _, kind := range kinds {
		got = append(got, fmt.Sprint(kind.Count, " ", kind.Name, " ", kind.Topology.Islands()))
	}
	want := []string{"2 like a [0-3 4-7]", "1 like b [0-2 3-6]", "1 like d []"}
	if !slices.Equal(got, want) || leftOut != 2 {
		t.Errorf("got %q with %d left out, want %q with 2", got, leftOut, want)
	}
}

package explain

import (
	"fmt"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Choice is the allocator's choice.
type Choice struct {
	Set
	// Left are the GPUs that stay free.
	Left []int    `json:"left"`
	Loss int      `json:"loss"`
	Why  []string `json:"why"`
}

// Pick chooses among the free GPUs of one machine, and says why.
func Pick(t *topology.Topology, free topology.Set, size int) (*Choice, error) {
	a := allocator.New(t)
	choice, err := a.Choose(allocator.Request{Free: free, Size: size})
	if err != nil {
		return nil, err
	}
	left := free &^ choice.GPUs
	picked := &Choice{Set: SetOf(t, choice.GPUs), Left: left.Indexes(), Loss: choice.Loss}

	noLinked := fmt.Sprintf("No %d free GPUs are all NVLinked; the largest linked set that is free has %d.",
		size, t.LargestLinked(free))
	narrowest := "The narrowest link is " + picked.BottleneckText() + "."
	switch {
	case size == 1:
		picked.Why = []string{"One GPU needs no link."}
	case choice.Quality == topology.Linked:
		picked.Why = []string{"Every pair has NVLink. " + narrowest}
	case choice.Quality == topology.Connected:
		picked.Why = []string{noLinked, "These reach each other over NVLink, some through others. " + narrowest}
	default:
		picked.Why = []string{noLinked, "No such set is joined by NVLink paths either, so some traffic crosses PCIe. " +
			"The worst level is " + picked.Bottleneck + "."}
	}
	var room []string
	for _, other := range placement.PodSizes {
		if before := a.Capacity(free, other); before > 0 {
			room = append(room, fmt.Sprintf("%d of %d GPUs (%d before)", a.Capacity(left, other), other, before))
		}
	}
	if left != 0 && len(room) > 0 {
		picked.Why = append(picked.Why,
			"Of the choices this good, it costs later jobs least. Linked sets left: "+strings.Join(room, ", ")+".")
	}
	return picked, nil
}

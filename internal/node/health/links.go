package health

import (
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// DegradedLink is a pair with fewer NVLinks than it has had since the machine started.
type DegradedLink struct {
	GPUs     topology.Set
	Was, Now topology.Link
}

type pair struct {
	key  string
	gpus topology.Set
	link topology.Link
}

// pairs leaves out GPUs whose links are gone for a known reason: they are in MIG mode, or unhealthy anyway.
func pairs(inv inventory.Inventory) (found []pair) {
	t, excused := inv.Topology, func(i int) bool { return inv.Devices[i].MIG || inv.Devices[i].Unreachable }
	for i := range inv.Devices {
		for j := i + 1; j < len(inv.Devices); j++ {
			if a, b := t.GPU(i).UUID, t.GPU(j).UUID; !excused(i) && !excused(j) {
				found = append(found, pair{min(a, b) + "," + max(a, b), topology.SetOf(i, j), t.Link(i, j)})
			}
		}
	}
	return found
}

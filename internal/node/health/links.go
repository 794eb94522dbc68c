package health

import (
	"iter"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// DegradedLink is a pair with fewer NVLinks than it has had since the machine started. A pair that never had any is not one.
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
func pairs(inv inventory.Inventory) iter.Seq[pair] {
	return func(yield func(pair) bool) {
		t, excused := inv.Topology, func(i int) bool { return inv.Devices[i].MIG || inv.Devices[i].Unreachable }
		for i := range t.Len() {
			for j := i + 1; j < t.Len(); j++ {
				a, b := t.GPU(i).UUID, t.GPU(j).UUID
				if !excused(i) && !excused(j) && !yield(pair{min(a, b) + "," + max(a, b), topology.SetOf(i, j), t.Link(i, j)}) {
					return
				}
			}
		}
	}
}

func (t *Tracker) noteLinks(inv inventory.Inventory) {
	for p := range pairs(inv) {
		if p.link.Count > t.record.Widest[p.key] {
			t.record.Widest[p.key] = p.link.Count
		}
	}
}

// DegradedLinks returns them in the order of their GPUs.
func (t *Tracker) DegradedLinks(inv inventory.Inventory) (links []DegradedLink) {
	for p := range pairs(inv) {
		if widest := min(t.record.Widest[p.key], topology.MaxLinks); p.link.Count < widest {
			links = append(links, DegradedLink{GPUs: p.gpus, Was: topology.NV(widest), Now: p.link})
		}
	}
	return links
}

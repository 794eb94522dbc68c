package placement

import (
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Attempt is the extender's answer to one of kube-scheduler's calls.
type Attempt struct {
	// Pod is as the call had it.
	Pod *Pod
	At  time.Time
	// Unlinked is true if all nodes were refused, and one of them has the GPUs, but not linked.
	Unlinked bool
	// CouldFallBack is true if the policy on such a node is auto.
	CouldFallBack bool

	fits bool
	// tiers holds the nodes that were asked about, by their verdicts. Each has a bit, since thousands of pods can wait.
	tiers [Linked + 1][]uint64
	// groupNodes counts the nodes that the pod's group had.
	groupNodes int
}

// Attempt sums up the verdicts that kube-scheduler is given.
func (c *Cycle) Attempt(nodes []*Node, verdicts []*Verdict) *Attempt {
	a := &Attempt{Pod: c.Pod, At: c.Snapshot.Now, fits: slices.ContainsFunc(verdicts, (*Verdict).Fits)}
	for i, n := range nodes {
		bits := &a.tiers[verdicts[i].Tier]
		for len(*bits) <= n.Slot/64 {
			*bits = append(*bits, 0)
		}
		(*bits)[n.Slot/64] |= 1 << (n.Slot % 64)
		if !a.fits && verdicts[i].Unlinked {
			a.Unlinked = true
			a.CouldFallBack = a.CouldFallBack || c.Policy(n) == names.Auto
		}
	}
	if a.fits {
		a.groupNodes = len(c.group().nodes)
	}
	return a
}

// Refused reports whether there was an attempt, and it found no node.
func (a *Attempt) Refused() bool { return a != nil && !a.fits }

// Asked reports whether the node passed kube-scheduler's own filters.
func (a *Attempt) Asked(n *Node) bool {
	_, asked := a.tier(n)
	return asked
}

func (a *Attempt) tier(n *Node) (tier Tier, asked bool) {
	for tier, bits := range &a.tiers {
		if n.Slot/64 < len(bits) && bits[n.Slot/64]&(1<<(n.Slot%64)) != 0 {
			return Tier(tier), true
		}
	}
	return Refused, false
}

package plan

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// mostSurveys limits how often a gang weighs all nodes for the next leaf. Each time takes milliseconds.
const mostSurveys = 32

// option is a node that has room for a member.
type option struct {
	node    *snapshot.Node
	verdict *placement.Verdict
	rank    int64
}

// compare is the order of [placement.Cycle.Best] among nodes that are equally near. Only a group's verdicts have Room.
func (o option) compare(other option) int {
	return cmp.Or(
		cmp.Compare(other.verdict.Tier, o.verdict.Tier), cmp.Compare(other.verdict.Room, o.verdict.Room),
		cmp.Compare(o.rank, other.rank), cmp.Compare(o.node.Name, other.node.Name))
}

func (k *kind) optionOf(n *snapshot.Node) option {
	verdict := k.cycle.Verdict(n)
	return option{n, verdict, k.cycle.Rank(verdict)}
}

func (t *trial) list(k *kind, s *seat) {
	for _, i := range t.q.likeOf(s.solo(), s.waiter).open {
		if t.takes(k, t.Nodes[i]) {
			k.open = append(k.open, k.optionOf(t.Nodes[i]))
		}
	}
	slices.SortFunc(k.open, option.compare)
	k.listed = true
}

// relist follows a node on which a member has been seated.
func (t *trial) relist(k *kind, old, changed *snapshot.Node) {
	at := slices.IndexFunc(k.open, func(o option) bool { return o.node == old })
	if at < 0 {
		return
	}
	if k.open = slices.Delete(k.open, at, at+1); t.takes(k, changed) {
		at, _ = slices.BinarySearchFunc(k.open, k.optionOf(changed), option.compare)
		k.open = slices.Insert(k.open, at, k.optionOf(changed))
	}
}

// choose goes by quality, then the group, then the rails of the first member, and then packing.
func (t *trial) choose(s *seat) {
	k := t.kindOf(s)
	if !k.listed {
		t.list(k, s)
	}
	c := k.cycle
	best, found := k.first(placement.Refused, func(option) bool { return true })
	if !found {
		return
	}
	if c.Pod.Group != "" {
		best = t.nearest(k, s, best)
	}
	// A node with a fellow on it needs no rail, and one that is less near gives up too much for one.
	if t.rail != 0 && !hasFellow(best.node, s.pod) {
		if railed, found := k.first(best.verdict.Tier, func(o option) bool {
			return (c.Pod.Group == "" || o.node.Location == best.node.Location) && on(c, o.node, t.rail) != nil
		}); found {
			best = option{node: railed.node, verdict: on(c, railed.node, t.rail)}
		}
	}
	t.seat(s, best.node, best.verdict)
}

// first returns the best option of at least this tier that passes the test, and the member's own rules.
func (k *kind) first(tier placement.Tier, test func(option) bool) (option, bool) {
	for _, o := range k.open {
		if o.verdict.Tier < tier {
			break
		}
		if test(o) && k.allows(o.node) {
			return o, true
		}
	}
	return option{}, false
}

// nearest returns an option of the best one's quality that is near the group.
func (t *trial) nearest(k *kind, s *seat, best option) option {
	if t.last != nil { // no other node can be nearer than these
		if o, found := k.first(best.verdict.Tier, func(o option) bool { return o.node == t.last }); found {
			return o
		}
		if o, found := k.first(best.verdict.Tier, func(o option) bool {
			return o.node.Location == t.last.Location
		}); found {
			return o
		}
	}
	if t.surveys++; t.surveys > mostSurveys {
		return best
	}
	var nodes []*snapshot.Node
	var verdicts []*placement.Verdict
	for _, o := range k.open {
		if k.allows(o.node) {
			nodes, verdicts = append(nodes, o.node), append(verdicts, o.verdict)
		}
	}
	delete(t.Pending, s.pod.ID) // the cycle's pod stands for it
	return k.optionOf(nodes[k.cycle.Best(nodes, verdicts)])
}

func hasFellow(n *snapshot.Node, member *snapshot.Pod) bool {
	return slices.ContainsFunc(n.Holders, func(h snapshot.Holder) bool {
		return h.Gang != nil && h.Gang.ID == member.Gang.ID
	})
}

// on returns the verdict for exactly these GPUs of a node, if they are open and as good as any there.
func on(c *placement.Cycle, n *snapshot.Node, gpus topology.Set) *placement.Verdict {
	if gpus.Len() != c.Pod.GPUs || !n.Free.Contains(gpus) || n.NUMA.Policy != "" {
		return nil
	}
	devices := c.Devices(n)
	if !devices.Free.Contains(gpus) {
		return nil
	}
	devices.Free = gpus
	if verdict := c.Fit(devices); verdict.Tier == c.Verdict(n).Tier {
		return &verdict
	}
	return nil
}

package search

import (
	"slices"
	"time"
)

// keptFor is how long a service's set is kept after its pod has gone, less a margin for the order of events.
const keptFor = 5*time.Second - 500*time.Millisecond

var (
	inheritedInDeployment  = mustOccur("a Deployment's pod gets its predecessor's set, which another pod waits for")
	inheritedInStatefulSet = mustOccur("a StatefulSet's pod gets its predecessor's set, which another pod waits for")
)

// keptIslands checks that a replacement gets its predecessor's linked set before pods of the same or a lower priority,
// and that it does not start split instead.
type keptIslands struct {
	world    *world
	bequests []*bequest
}

// bequest is the linked set of a service pod that is leaving or has just left.
type bequest struct {
	from *pod
	// takers are the pods of other workloads, and of no higher priority, that have got some of it.
	takers []*pod
}

func (b *bequest) expires() time.Time { return b.from.deletedAt.Add(b.from.workload.Stops + keptFor) }

func leavesIsland(p *pod) bool { return p.workload.Kind.isService() && p.gpus > 1 && p.isLinked() }

func (k *keptIslands) deleted(p *pod) {
	if leavesIsland(p) && !p.isVictim {
		k.bequests = append(k.bequests, &bequest{from: p})
	}
}

// disrupted drops the set of a pod that is preempted while it terminates.
func (k *keptIslands) disrupted(disruption) {
	k.bequests = where(k.bequests, func(b *bequest) bool { return !b.from.isVictim })
}

// restarted drops the sets whose pods have gone, since no object tells a new extender of those.
func (k *keptIslands) restarted() {
	k.bequests = where(k.bequests, func(b *bequest) bool { return !b.from.gone })
}

// usableBy returns the bequests of the pod's workload that it could have once their pods, and any takers, had gone.
func (k *keptIslands) usableBy(p *pod) []*bequest {
	w := k.world
	return where(k.bequests, func(b *bequest) bool {
		n := b.from.node
		if b.from.workload != p.workload || time.Now().After(b.expires()) || !slices.Contains(w.nodes, n) {
			return false
		}
		higher := where(w.reservations, func(r reservation) bool { return r.priority > p.priority() })
		overlaps := func(r reservation) bool { return r.node == n.Name && r.gpus&b.from.set != 0 }
		room := w.stockRoom(append([]*pod{p, b.from}, b.takers...)...).less(w, higher)
		return room.fitsOn(p, n) && !slices.ContainsFunc(higher, overlaps)
	})
}

func (k *keptIslands) bound(p *pod) {
	k.checkSplit(p)
	overlaps := func(b *bequest) bool { return b.from.node == p.node && b.from.set&p.set != 0 }
	inherits := false
	for _, b := range where(k.bequests, overlaps) {
		switch {
		case b.from.workload == p.workload:
			inherits = true
			k.countRivals(p, b)
			k.bequests = without(k.bequests, b)
		case p.priority() > b.from.priority():
			k.bequests = without(k.bequests, b)
		default:
			b.takers = append(b.takers, p)
		}
	}
	// A replacement that has started elsewhere needs no set. It is open which of its workload's it gives up.
	if !inherits {
		k.bequests = where(k.bequests, func(b *bequest) bool { return b.from.workload != p.workload })
	}
}

// checkSplit checks that an auto pod has not passed over a set that no other replacement needs.
func (k *keptIslands) checkSplit(p *pod) {
	if p.workload.Policy != "" || p.gpus < 2 || p.isLinked() {
		return
	}
	usable := k.usableBy(p)
	if len(usable) > len(where(p.workload.pods, (*pod).isPending)) {
		from := usable[0].from
		k.world.violate("a replacement stays linked", "%v starts split, although %v leaves it GPUs %v of %s",
			p, from, from.set, from.node.Name)
	}
}

func (k *keptIslands) check() {
	k.bequests = where(k.bequests, func(b *bequest) bool { return time.Now().Before(b.expires()) })
	for _, p := range where(k.world.pods, (*pod).isPending) {
		usable := k.usableBy(p)
		taken := where(usable, func(b *bequest) bool { return len(b.takers) > 0 })
		if len(taken) > 0 && len(usable)-len(taken) < len(where(p.workload.pods, (*pod).isPending)) {
			k.world.violate("a replacement gets its predecessor's set", "%v waits, and %v took the GPUs of %v",
				p, taken[0].takers, taken[0].from)
		}
	}
}

func (k *keptIslands) countRivals(p *pod, b *bequest) {
	w := k.world
	room := w.stockRoom(p)
	contested := slices.ContainsFunc(w.pods, func(rival *pod) bool {
		isEarlier := rival.created.Before(b.from.deletedAt) && rival.priority() == p.priority()
		return rival.isPending() && rival.workload != p.workload && isEarlier && room.fitsOn(rival, p.node)
	})
	w.countIf(contested && p.workload.Kind == deployment, inheritedInDeployment)
	w.countIf(contested && p.workload.Kind == statefulSet, inheritedInStatefulSet)
}

package plan

import (
	"iter"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// A reservation that has lasted for retargetAfter moves to a set that should be free in half the time.
const retargetAfter = time.Hour

// fillingSets returns sets that are going to come free, for the members that have no reservation: those that are being
// left for them, or else those that should be free soonest.
func (p *planner) fillingSets(e *entry) assignment {
	members := e.unreserved()
	if e.idle || len(members) == 0 {
		p.forgetProgress(e)
		return assignment{}
	}
	if left := p.setsBeingLeft(e); len(left.sets) > 0 {
		p.forgetProgress(e)
		return left
	}
	return p.followProgress(e, p.soonestSets(e, members))
}

// soonestSets returns the sets that should be free soonest, if the entry may reserve any.
func (p *planner) soonestSets(e *entry, members []*member) assignment {
	// A single GPU needs no reservation, and those for a part of a gang would stand idle in vain.
	inVain := gpusOf(members) < 2 || (e.gang != nil && e.gang.status.Missing > 0 && !e.startsOneByOne())
	isClearing := func(m *member) bool { return p.Clearing(m.waiter.Nomination) }
	if p.HoldAfter.Off || inVain || slices.ContainsFunc(members, isClearing) {
		return assignment{}
	}
	if p.isStalled(e) {
		p.idle.entries++ // or the next entry would leave as many GPUs idle in its stead
		return assignment{}
	}
	blocksEquals := p.blocksEquals(e)
	if !blocksEquals && e.key.Priority <= p.LowestPriority {
		return assignment{}
	}
	least := gpusOf(members)
	if e.startsOneByOne() {
		least = members[len(members)-1].pod.GPUs
	}
	if !p.idle.mayAfford(least-1, e.key.Priority, blocksEquals) {
		return assignment{}
	}
	s := search{entry: e, members: members, find: p.findSoonest(e, blocksEquals)}
	s.failure = failureKey{p.entryClassOf(e, members), busySetsAgainstLower, e.mode}
	if blocksEquals {
		s.failure.sets = busySetsAgainstEquals
	}
	return p.assign(s)
}

// blocksEquals reports whether the entry reserves against later pods of its own priority. Idle GPUs lengthen the mean
// wait, so a single pod begins to only if links are all that it lacks. It then goes on, since its own reservation
// drives others onto the GPUs that made up its count.
func (p *planner) blocksEquals(e *entry) bool {
	switch {
	case p.Now.Sub(e.key.WaitingSince) < p.HoldAfter.Wait:
		return false
	case e.gang != nil:
		return true
	}
	m := e.members[0]
	goesOn := m.previous.IsFilling() && m.previous.BlocksSamePriority
	linkedOnly := p.classOf(e, m, e.mode).cycle.LinkedOnly()
	return linkedOnly && (goesOn || p.classOf(e, m, anyGPUs).couldStart())
}

// findSoonest finds the sets that should be free soonest. A member keeps its target unless another is clearly sooner.
func (p *planner) findSoonest(e *entry, blocksEquals bool) finder {
	return func(m *member, earlier *assignment) iter.Seq[set] {
		return func(yield func(set) bool) {
			class := p.classOf(e, m, e.mode)
			if class.isHopeless() || (class.backoff.allowsOnlyOne() && class.readyCount > 0) {
				return
			}
			idles := idlesOf(earlier.sets)
			setOf := func(node int, t target, view snapshot.View) (set, bool) {
				s := p.busySet(class, m, node, t, blocksEquals)
				return s, p.idle.affords(idles+s.idles-1) && class.startsOn(s, view)
			}
			var kept set
			node, old, keeps := p.previousTarget(class, m, earlier.domain, blocksEquals)
			if keeps { // it outlasts a short outage
				kept, keeps = setOf(node, old, snapshot.AfterTermination.AfterOutage())
			}
			for i := range p.busyRanking(class, blocksEquals).among(class.hosts, earlier.domain.nodes()) {
				for _, t := range p.targetsOn(class.cycle, p.Nodes[i], blocksEquals) {
					s, ok := setOf(i, t, snapshot.AfterTermination)
					if !ok {
						continue
					}
					if keeps && !p.shouldRetarget(old, m.previous.Since, t) {
						keeps = false
						if !yield(kept) {
							return
						}
					}
					if !yield(s) {
						return
					}
				}
			}
			if keeps {
				yield(kept)
			}
		}
	}
}

// previousTarget returns that of the member's last filling reservation, if it is still to be had.
func (p *planner) previousTarget(
	class *equivalenceClass, m *member, d *domain, blocksEquals bool,
) (node int, t target, ok bool) {
	node, known := p.Index(m.previous.Node)
	if !known || !m.previous.IsFilling() || p.Nodes[node].Allocator == nil || !allows(d.nodes(), node) {
		return 0, target{}, false
	}
	n := p.Nodes[node]
	t, ok = p.aim(n, m.previous.GPUs&^p.unavailable(class.cycle, n, blocksEquals), m.pod.GPUs)
	return node, t, ok
}

// shouldRetarget reports whether a reservation should move to the candidate. It moves if the candidate has fewer busy
// GPUs and should be free sooner. After an hour, it also moves if the candidate should be free in half the time.
func (p *planner) shouldRetarget(kept target, since time.Time, candidate target) bool {
	isSooner := candidate.busy < kept.busy && candidate.left < kept.left
	isFarSooner := p.Now.Sub(since) >= retargetAfter && 2*candidate.left < kept.left
	return isSooner || isFarSooner
}

// busySet returns the set of a target. One that only possible victims are leaving is kept from equals as a nominee's
// is, since a restart of the extender or an error in kube-scheduler can lose a nomination.
func (p *planner) busySet(class *equivalenceClass, m *member, node int, t target, blocksEquals bool) set {
	n := p.Nodes[node]
	s := set{
		member: m, class: class, node: node, gpus: t.gpus, leaving: holdersOf(n, t.gpus), cost: t.left.Seconds(),
		reason: snapshot.ReasonQueue,
	}
	isNoVictim := func(h snapshot.Holder) bool { return !h.Terminating || h.Priority >= m.pod.Priority }
	onlyVictims := m.pod.Preempts && len(s.leaving) > 0 && !slices.ContainsFunc(s.leaving, isNoVictim)
	s.blocksEquals = blocksEquals || onlyVictims
	// All its GPUs but the last can stand idle. Under a Topology Manager, so can the rest of the node.
	closed := t.gpus
	if n.NUMA.Policy != "" {
		closed = n.Healthy
	}
	s.idles = min(closed.Len(), (closed&^reservedInOrder(n)).Len()+1)
	return s
}

func idlesOf(sets []set) (idles int) {
	for i := range sets {
		idles += sets[i].idles
	}
	return idles
}

// startsOn reports whether one of the class would start on the set in a view, once the set's holders have ended.
// A set that is free has to be one that it could take now.
func (c *equivalenceClass) startsOn(s set, view snapshot.View) bool {
	n := c.cluster.Nodes[s.node]
	if n.Free.Contains(s.gpus) {
		view = snapshot.Now
	}
	if c.backoff.covers(n) || !c.cycle.Filter(n, view.Without(s.leaving...)).OK() {
		return false
	}
	freed := n.For(c.cycle.Request)
	freed.Free = s.gpus & freed.Healthy
	freed.Fault = ""
	verdict := c.cycle.Fit(freed)
	return verdict.Fits()
}

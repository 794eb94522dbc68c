package search

import (
	"slices"
	"time"
)

const (
	// wholeWithin is how soon all of a gang's members have to follow the first, or the last of their victims.
	wholeWithin = time.Minute
	// staysLoose is how long an inferred gang may still be placed pod by pod, which outlasts a member's victims.
	staysLoose = 2 * time.Minute
)

var (
	oddGangStarted    = mustOccur("a gang of unlike members starts")
	nearGangStarted   = mustOccur("a gang with an affinity to itself starts")
	helpedGangStarted = mustOccur("a gang with a member without GPUs starts")
	gangTookVictims   = mustOccur("victims are taken for a gang")
)

// wholeGangs checks that a gang starts whole once a member is bound or victims are taken for it, unless something
// outside takes its room.
type wholeGangs struct {
	indifferent
	world *world
	// loose has the inferred gangs that are placed pod by pod, as of the last check. looseAt is when each last was.
	loose       []*workload
	looseAt     map[*workload]time.Time
	commitments []*commitment
}

// commitment is a step after which a gang has to start.
type commitment struct {
	rule    string
	gang    *workload
	at      time.Time
	members []*pod
	victims []*pod
}

func (g *wholeGangs) mayBeLoose(load *workload) bool {
	wasLoose := slices.Contains(g.loose, load) || time.Since(g.looseAt[load]) < staysLoose
	// An affinity to other pods counts only where those are now, which the model's room after completion cannot tell.
	needsOthers := load.Kind == inferredGang && load.Near != "" && load.Near != load.Name
	return wasLoose || needsOthers || !g.world.isSurelyGang(load)
}

func (g *wholeGangs) bound(p *pod) {
	w := g.world
	load := p.workload
	if !p.hasGPUs() || len(load.workers((*pod).isRunning)) > 1 || g.mayBeLoose(load) {
		return
	}
	helper := load.pendingHelper()
	if helper != nil && !w.wasDisturbed(load, time.Now()) {
		w.violate("workers wait for a member without GPUs", "%v is bound, and %v has no node", p, helper)
	}
	if load.lacksMembers() {
		return
	}
	g.commit("a gang starts whole", load, nil)
	hasHelper := slices.ContainsFunc(load.pods, func(member *pod) bool { return !member.hasGPUs() })
	w.countIf(load.Odd != nil && !hasHelper, oddGangStarted)
	w.countIf(hasHelper, helpedGangStarted)
	w.countIf(load.Near == load.Name, nearGangStarted)
}

func (g *wholeGangs) disrupted(d disruption) {
	load := d.pod.workload
	if g.mayBeLoose(load) {
		g.looseAt[load] = time.Now() // without the victims it may fit
	}
	if d.pod.hasGPUs() && !load.hasStarted() && !g.mayBeLoose(load) {
		g.commit("a gang starts whole after its victims", load, d.victims)
		g.world.counts[gangTookVictims]++
	}
	// kube-scheduler breaks a budget for a member only once it sees the fellows on the same node bound.
	isFellow := func(p *pod) bool { return p.workload == load }
	needsScheduler := d.proposed != nil && len(beyondBudget(d.victims)) > 0
	if needsScheduler && slices.ContainsFunc(g.world.podsOn(d.victims[0].node), isFellow) {
		for _, c := range where(g.commitments, func(c *commitment) bool { return c.gang == load }) {
			c.victims = append(c.victims, d.victims...)
		}
	}
}

// commit adds the victims to the gang's open commitment of the same rule, or to a new one.
func (g *wholeGangs) commit(rule string, load *workload, victims []*pod) {
	c := find(g.commitments, func(c *commitment) bool { return c.gang == load && c.rule == rule })
	if c == nil {
		c = &commitment{rule: rule, gang: load, at: time.Now(), members: load.workers((*pod).isPending)}
		g.commitments = append(g.commitments, c)
	}
	c.victims = append(c.victims, victims...)
}

func (g *wholeGangs) check() {
	w := g.world
	for _, load := range g.loose {
		g.looseAt[load] = time.Now()
	}
	g.loose = where(w.workloads, func(load *workload) bool {
		return load.Kind == inferredGang && len(load.pods) > 0 && !w.isSurelyGang(load)
	})
	g.commitments = where(g.commitments, func(c *commitment) bool {
		return slices.ContainsFunc(c.members, (*pod).isPending) && !w.wasDisturbed(c.gang, c.at)
	})
	for _, c := range g.commitments {
		g.addSharedVictims(c)
		if !slices.ContainsFunc(c.victims, func(victim *pod) bool { return !victim.gone }) {
			w.tolerate(breach{c.rule, c}, wholeWithin, "%v of %s have been left pending; its victims were %v",
				where(c.members, (*pod).isPending), c.gang.Name, c.victims)
		}
	}
}

// addSharedVictims adds the pods that a gang which has not started waits for, for whomever they were taken. Those are
// leaving its sets, or a node on which kube-scheduler counts them beside their nominee.
func (g *wholeGangs) addSharedVictims(c *commitment) {
	w := g.world
	for _, r := range w.reservations {
		if r.workload != c.gang.Name || c.gang.hasStarted() || w.node(r.node) == nil {
			continue
		}
		hasNominee := slices.ContainsFunc(w.pods, func(p *pod) bool {
			return p.isPending() && p.workload != c.gang && p.Status.NominatedNodeName == r.node
		})
		isAwaited := func(p *pod) bool {
			isInTheWay := hasNominee || (r.reason == forPreemption && r.waitsFor(p))
			return p.isTerminating() && isInTheWay && !slices.Contains(c.victims, p)
		}
		c.victims = append(c.victims, where(w.podsOn(w.node(r.node)), isAwaited)...)
	}
}

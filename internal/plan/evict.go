package plan

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

const (
	// schedulersTurn follows each refusal, so that kube-scheduler's own preemption has shown itself by then.
	schedulersTurn = time.Second
	// freshAttempt is how long a refusal vouches that the pod passes kube-scheduler's own filters on those
	// nodes, and that this replica is the one in charge.
	freshAttempt = 5 * time.Second
	// evictionBackOff follows a round that has failed.
	evictionBackOff = 10 * time.Second
	// maxRounds limits the rounds for one pod, since other schedulers know of no hold and can refill its set.
	maxRounds = 3
)

// Eviction clears a set for a pod.
// kube-scheduler never preempts on a node where the pod fits by count, nor for claims.
type Eviction struct {
	For  *placement.Pending
	Node string
	// Victims is empty if they are on their way out already.
	Victims []placement.Holder
}

// Frees reports whether, in a later snapshot, the budgets still let the victims go, and the pod then fits.
func (e *Eviction) Frees(s *placement.Snapshot) bool {
	isVictim := func(h placement.Holder) bool { return slices.ContainsFunc(e.Victims, is(h.ID)) }
	search := evicting(s.Cycle(e.For.Pod), s.Node(e.Node), isVictim)
	return search.fitsWithout(search.candidates) && search.harm(search.candidates...).violations == 0
}

// addEviction looks for victims on the nodes where kube-scheduler does not.
func (p *Plan) addEviction(l *like, pod *placement.Pending, area placement.Area) {
	s, found := l.cycle.Snapshot, false
	age, backsOff := s.Now.Sub(pod.WaitingSince), s.Now.Sub(pod.EvictionFailed) < evictionBackOff
	if pod.Attempt != nil {
		age = s.Now.Sub(pod.Attempt.At)
	}
	searched := &l.noVictimsUnasked
	if pod.Attempt.Refused() {
		searched = &l.noVictims
	}
	if p.Eviction != nil || *searched || pod.Priority <= s.LowestPriority || s.Budgets == nil ||
		age < schedulersTurn || backsOff || pod.Rounds >= maxRounds || s.Now.Sub(pod.Preempting) < freshAttempt {
		return
	}
	var least harm
	for eviction, cost := range evictions(l, pod, area) {
		// No attempt can vouch for a node that lacks claimable GPUs, since the extender is not asked about it.
		if found = true; age >= freshAttempt && !l.cycle.LacksClaimable(s.Node(eviction.Node)) {
			p.Wake[pod.ID], p.Eviction = Wake{After: pod.Attempt}, nil
			break
		}
		if p.Eviction == nil || cost.compare(least) < 0 {
			p.Eviction, least = eviction, cost
		}
	}
	*searched = !found && len(pod.Immune) == 0 && area == placement.Area{}
}

// spent reports whether a disruption budget keeps the pod.
func spent(c *placement.Cycle, h placement.Holder) bool {
	return !h.Terminating && slices.ContainsFunc(h.Budgets, func(budget placement.BudgetID) bool {
		return c.Snapshot.Budgets[budget] <= 0
	})
}

// evictions yields the cheapest on each node. None breaks a disruption budget, because the Eviction API would refuse.
func evictions(l *like, pod *placement.Pending, area placement.Area) iter.Seq2[*Eviction, harm] {
	c := l.cycle
	spared := func(h placement.Holder) bool { return slices.Contains(pod.Immune, h.ID) || spent(c, h) }
	mayGo := func(h placement.Holder) bool { return !spared(h) && evictable(c, h) }
	// Without an attempt to go by, any sign that kube-scheduler has other objections spares the victims.
	doubted := l.doubt.isRecent(c.Snapshot.Now) || c.Snapshot.LacksClaim(c.Pod)
	// What a claim that is left alone would take is not known, so its pod's victims could go in vain.
	evicts := c.Pod.Preempts && c.Pod.LeftAlone.GPUs == 0
	affinities := sync.OnceValue(func() placement.Affinities { return c.Snapshot.Affinities(c.Pod) })
	return func(yield func(*Eviction, harm) bool) {
		for _, n := range c.Snapshot.Nodes {
			var s search
			switch {
			case !evicts || !n.HasPodBelow(c.Pod.Priority) || !area.Contains(n):
				continue
			case c.LacksClaimable(n):
				if doubted || !c.MayRun(n) || c.StaysRuledOut(n) || !affinities().Allow(n) || c.KeptBack(n) != nil {
					continue
				}
				s = makingRoom(c, n, spared)
			case pod.Attempt.Refused() && pod.Attempt.Asked(n) && couldEvict(c, n, mayGo):
				s = evicting(c, n, mayGo)
			default:
				continue
			}
			victims, cost, found := s.run()
			if found && cost.violations == 0 && !yield(&Eviction{pod, n.Name, victims}, cost) {
				return
			}
		}
	}
}

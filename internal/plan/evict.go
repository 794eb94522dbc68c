package plan

import (
	"slices"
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
	// maxEvictions limits the rounds for one pod, since other schedulers know of no hold and can refill its set.
	maxEvictions = 3
)

// Eviction clears a set for a pod. kube-scheduler never preempts on a node where the pod fits by count.
type Eviction struct {
	For  *placement.Pending
	Node string
	// Victims is empty if they are on their way out already.
	Victims []placement.Holder
}

// Frees reports whether, in a later snapshot, the pod still fits once the victims have gone.
func (e Eviction) Frees(s *placement.Snapshot) bool {
	isVictim := func(h placement.Holder) bool { return slices.ContainsFunc(e.Victims, is(h.ID)) }
	search := evicting(s.Cycle(e.For.Pod), s.Node(e.Node), isVictim)
	return search.fitsWithout(search.candidates)
}

func (p *Plan) addEviction(c *placement.Cycle, pod *placement.Pending) {
	s := c.Snapshot
	age, backsOff := s.Now.Sub(pod.Attempt.At), s.Now.Sub(pod.EvictionFailed) < evictionBackOff
	if age < schedulersTurn || backsOff || pod.Preempting || pod.Evictions >= maxEvictions || s.Budgets == nil {
		return
	}
	eviction, found := cheapestEviction(c, pod)
	for _, other := range p.Evictions {
		found = found && other.Node != eviction.Node // the next plan sees what the more urgent pod leaves
	}
	switch {
	case found && age < freshAttempt:
		p.Evictions[pod.ID] = eviction
	case found:
		p.Wake[pod.ID] = pod
	}
}

// cheapestEviction breaks no disruption budget, because the Eviction API would refuse to.
func cheapestEviction(c *placement.Cycle, pod *placement.Pending) (best Eviction, found bool) {
	mayGo := func(h placement.Holder) bool { return evictable(c, h) && !slices.Contains(pod.Immune, h.ID) }
	var least harm
	for _, n := range c.Snapshot.Lookup(pod.Attempt.Nodes) {
		if !couldEvict(c, n) {
			continue
		}
		victims, cost, ok := evicting(c, n, mayGo).run()
		if !ok || cost.violations > 0 {
			continue
		}
		if order := cost.compare(least); !found || order < 0 || order == 0 && n.Name < best.Node {
			best, least, found = Eviction{pod, n.Name, victims}, cost, true
		}
	}
	return best, found
}

package plan

import (
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// schedulersTurn follows each refusal, so that kube-scheduler's own preemption has shown itself by then.
	schedulersTurn = time.Second
	// freshAttempt is how long a refusal vouches that the pod passes kube-scheduler's own filters on those
	// nodes, and that this replica is the one in charge.
	freshAttempt = 5 * time.Second
	// evictionBackOff follows a round that has failed.
	evictionBackOff = 10 * time.Second
	// maxRounds limits the rounds for one pod, since other schedulers know of no reservation and can refill its set.
	maxRounds = 3
)

// addDisruption has the extender evict for a pod, where kube-scheduler does not preempt.
func (p *Plan) addDisruption(l *like, pod *snapshot.Pending, area snapshot.TopologyDomain) {
	s := l.cycle.Snapshot
	age := s.Now.Sub(pod.WaitingSince)
	if pod.Attempt != nil {
		age = s.Now.Sub(pod.Attempt.At)
	}
	searched := &l.noVictimsUnasked
	if pod.Attempt.Refused() {
		searched = &l.noVictims
	}
	schedulerActs := age < schedulersTurn || s.Now.Sub(pod.Preempting) < freshAttempt
	if !pod.Preempts || pod.Priority <= s.LowestPriority || schedulerActs {
		return
	}
	if p.Disruption != nil || *searched || !mayEvictFor(s, pod) {
		return
	}
	stale := age >= freshAttempt
	if stale && l.hasVictims {
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
		return
	}
	doubted := func() bool { return l.doubt.isRecent(s.Now) }
	choices, _ := victimSearch{cycle: l.cycle, pod: pod, area: area, doubted: doubted}.run()
	switch {
	case len(choices) == 0:
		*searched = len(pod.EvictionDenied) == 0 && area == snapshot.TopologyDomain{}
	// No attempt can vouch for a node that lacks claimable GPUs, since the extender is not asked about it.
	case stale && !l.cycle.LacksClaimable(s.Node(choices[0].Node)):
		l.hasVictims = len(pod.EvictionDenied) == 0 && area == snapshot.TopologyDomain{}
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	default:
		p.Disruption = &choices[0].Disruption
	}
}

// stillNeedsNoVictims reports whether the like's pods could do without victims, as far as our own filter can tell.
func (l *like) stillNeedsNoVictims(pod *snapshot.Pending) bool {
	if l.needsNoVictims == nil {
		unasked := &snapshot.Pending{Pod: pod.Pod}
		l.needsNoVictims = new(victimSearch{cycle: l.cycle, pod: unasked}.needsNone())
	}
	return *l.needsNoVictims
}

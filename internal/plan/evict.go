package plan

import (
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
	// maxRounds limits the rounds for one pod, since other schedulers know of no reservation and can refill its set.
	maxRounds = 3
)

// addDisruption has the extender evict for a pod, where kube-scheduler does not preempt.
func (p *Plan) addDisruption(l *like, pod *placement.Pending, area placement.Area) {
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
	// The pod had no victims because it could have started without links. kube-scheduler does not see that change.
	if pod.Attempt != nil && pod.Attempt.Unlinked && !l.unlinked {
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	}
	if p.Disruption != nil || *searched || !mayEvictFor(s, pod) {
		return
	}
	doubted := func() bool { return l.doubt.isRecent(s.Now) }
	choices := victimSearch{cycle: l.cycle, pod: pod, area: area, doubted: doubted}.run()
	switch {
	case len(choices) == 0:
		*searched = len(pod.Immune) == 0 && area == placement.Area{}
	// No attempt can vouch for a node that lacks claimable GPUs, since the extender is not asked about it.
	case age >= freshAttempt && !l.cycle.LacksClaimable(s.Node(choices[0].Node)):
		p.Wake[pod.ID] = Wake{After: pod.Attempt}
	default:
		p.Disruption = &choices[0].Disruption
	}
}

// mayEvictFor reports whether the extender itself may begin a round of evictions for the pod.
// What a claim that is left alone would take is not known, so its pod's victims could go in vain.
func mayEvictFor(s *placement.Snapshot, pod *placement.Pending) bool {
	backsOff := s.Now.Sub(pod.EvictionFailed) < evictionBackOff
	return pod.Preempts && pod.LeftAlone.GPUs == 0 && pod.Rounds < maxRounds && !backsOff
}

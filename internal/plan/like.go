package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// like is what is known for all waiters that the cluster cannot tell apart. Thousands wait, of few kinds.
type like struct {
	*need
	cycle                *placement.Cycle
	linkedOnly, hopeless bool
	// waitsUnderAuto is true if the policy auto has its pods wait for links on some node.
	waitsUnderAuto bool
	// doubt is nil if none of them has lost a turn.
	doubt *doubt

	// ranks has each node's for a turn, and is nil if no node fits. It has followed so many of the queue's changes.
	ranks    []int64
	followed int
	// best is the last result of [queue.bestNode], if there is any.
	best      int
	bestKnown bool
	// turns counts those that its pods have got in this plan.
	turns int
	// unlinked is true if a node that it may run on has enough GPUs free, but not linked.
	unlinked bool
	// nextTarget is the first of the need's that may still suit it.
	nextTarget int
	// nextFallback is the first node that may still have a fallback set for it.
	nextFallback int
	// noVictims is true once a search for them has failed. noVictimsUnasked is that for pods without a refusal.
	noVictims, noVictimsUnasked bool
	// hasVictims is true once a search has found some that only a fresh attempt can vouch for.
	hasVictims bool
	// needsNoVictims has the answer of [victimSearch.needsNone], once that is known.
	needsNoVictims *bool
}

// need is what is known for all likes that ask for the same GPUs. Only this much takes a look at every node.
type need struct {
	// enough lists the nodes that have that many GPUs open, and open those on which they fit.
	enough, open []int
	// verdicts are those of the open nodes at first.
	verdicts []*placement.Verdict
	// targets are the sets that could drain, the nearest first. Those before firstTarget are not to be had.
	targets     []target
	firstTarget int
	searched    bool
}

type likeKey struct {
	shape      snapshot.ShapeID
	priority   int32
	fallenBack bool
	// hasAffinity sets apart the members of a gang whose affinity is ignored.
	hasAffinity bool
	// workload counts only while a set is kept for it.
	workload snapshot.WorkloadID
	// nominee sets a pod apart that has a hold of its own, whatever the queue gives it.
	nominee snapshot.PodID
}

// likeOf takes the pod as the plan sees it. The waiter is nil for one that does not exist yet.
func (q *queue) likeOf(pod *snapshot.Pod, waiter *snapshot.Pending) *like {
	key := likeKey{shape: q.antiAffinities.ShapeOf(pod), priority: pod.Priority, fallenBack: pod.FallenBack}
	key.hasAffinity = pod.RequiredAffinityTerms != nil
	if q.leaving[pod.Workload] {
		key.workload = pod.Workload
	}
	if waiter != nil && waiter.Nomination.Node != "" {
		key.nominee = waiter.ID
	}
	if known := q.likes[key]; known != nil {
		return known
	}
	c := placement.NewCycle(&q.Snapshot, newcomer(pod))
	c.Pod.ID = key.nominee
	c.Pod.Workload = key.workload
	c.DependsOnOtherNodes() // this takes its census, which is told of each turn from now on
	l := &like{need: q.needOf(c), cycle: c, doubt: q.doubts[q.ShapeOf(pod)], followed: len(q.changed)}
	l.linkedOnly = c.LinkedOnly()
	l.waitsUnderAuto = pod.MayFallBack() && slices.ContainsFunc(q.Nodes, c.WaitsUnderAuto)
	l.hopeless = !slices.ContainsFunc(q.Nodes, c.CouldRun)
	l.unlinked = slices.ContainsFunc(l.enough, func(i int) bool {
		return c.Verdict(q.Nodes[i]).Unlinked && c.Filter(q.Nodes[i], snapshot.Now).OK()
	})
	if pod.GPUs == 1 {
		c.Survey(l.verdicts)
	}
	for _, i := range l.open {
		l.rate(i, q.Nodes)
	}
	q.likes[key] = l
	return l
}

// newcomer returns a copy of the pod that has just come by itself. Every reservation so far is for an earlier waiter,
// so such a pod finds what each waiter of its like does.
func newcomer(pod *snapshot.Pod) *snapshot.Pod {
	fresh := *pod
	fresh.ID = ""
	fresh.Gang = nil
	fresh.GangStarted = false
	fresh.Group = ""
	fresh.WaitingSince = time.Time{}
	return &fresh
}

func (q *queue) needOf(c *placement.Cycle) *need {
	key := fmt.Sprint(c.Request, c.Pod.ID, c.Pod.Workload)
	if known := q.needs[key]; known != nil {
		return known
	}
	found := &need{}
	for i, verdict := range c.Verdicts(q.Nodes) {
		switch {
		case verdict.Fits():
			found.enough, found.open = append(found.enough, i), append(found.open, i)
			found.verdicts = append(found.verdicts, verdict)
		case verdict.Unlinked:
			found.enough = append(found.enough, i)
		}
	}
	q.needs[key] = found
	return found
}

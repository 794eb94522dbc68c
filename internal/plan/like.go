package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// like is what is known for all waiters that the cluster cannot tell apart. Thousands wait, of few kinds.
type like struct {
	*need
	cycle                *placement.Cycle
	linkedOnly, hopeless bool
	// doubt is nil if none of them has lost a turn.
	doubt *doubt

	// ranks has each node's for a turn, and is nil if no node fits. It has followed so many of the queue's changes.
	ranks    []int64
	followed int
	// turns counts those that its pods have got in this plan.
	turns int
	// unlinked is true if a node that it may run on has enough GPUs free, but not linked.
	unlinked bool
	// nextTarget is the first of the need's that may still suit it.
	nextTarget int
	// noVictims is true once a search for them has failed.
	noVictims bool
}

// need is what is known for all likes that ask for the same GPUs. Only this much takes a look at every node.
type need struct {
	// enough lists the nodes that have that many GPUs open, and open those on which they fit.
	enough, open []int
	// targets are the sets that could drain, the nearest first. Those before firstTarget are not to be had.
	targets     []target
	firstTarget int
	searched    bool
}

type likeKey struct {
	shape   placement.ShapeID
	expired bool
	// nominee sets a pod apart that has a hold of its own, whatever the queue gives it.
	nominee placement.PodID
}

func (q *queue) likeOf(pod *placement.Pending) *like {
	key := likeKey{shape: q.ShapeOf(pod.Pod), expired: q.Expired(pod.Pod)}
	if pod.Nomination.Node != "" {
		key.nominee = pod.ID
	}
	if known := q.likes[key]; known != nil {
		return known
	}
	// Every hold so far is for an earlier waiter, so a pod that has just come finds what each of these does.
	newcomer := *pod.Pod
	newcomer.ID, newcomer.WaitingSince, newcomer.Group = key.nominee, time.Time{}, ""
	if key.expired {
		newcomer.MaxWait = names.MaxWait{IsSet: true}
	}
	c := q.Cycle(&newcomer)
	l := &like{need: q.needOf(c), cycle: c, doubt: q.doubts[key.shape], followed: len(q.changed)}
	l.linkedOnly, l.hopeless = c.LinkedOnly(), !slices.ContainsFunc(q.Nodes, c.CouldRun)
	l.unlinked = slices.ContainsFunc(l.enough, func(i int) bool {
		return c.Verdict(q.Nodes[i]).Unlinked && c.HasRoom(q.Nodes[i])
	})
	for _, i := range l.open {
		l.rate(i, q.Nodes)
	}
	q.likes[key] = l
	return l
}

func (q *queue) needOf(c *placement.Cycle) *need {
	key := fmt.Sprint(c.Request, c.Pod.ID)
	if known := q.needs[key]; known != nil {
		return known
	}
	found := &need{}
	for i, n := range q.Nodes {
		switch verdict := c.Verdict(n); {
		case verdict.Fits():
			found.enough, found.open = append(found.enough, i), append(found.open, i)
		case verdict.Unlinked:
			found.enough = append(found.enough, i)
		}
	}
	q.needs[key] = found
	return found
}

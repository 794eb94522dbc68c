package plan

import (
	"fmt"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// prospect is what an empty cluster could do for a gang.
type prospect struct {
	// holds is true if it has room for all members, and starts if their policy accepts that room.
	holds, starts bool
	// cause is why they would have to settle.
	cause placement.Cause
}

func (q *queue) prospectOf(g *gang) prospect {
	var all []*placement.Pod
	for _, member := range g.Placed {
		all = append(all, member.Pod)
	}
	for _, s := range g.seats {
		all = append(all, s.pod)
	}
	key := fmt.Sprint(q.keyOf(seatsFor(all, ""), g.Within), all[0].Workload)
	if all[0].Workload != "" && g.Placed != nil {
		key += string(g.ID) // it does not stand in its own way
	}
	if _, known := q.prospects[key]; !known {
		q.prospects[key] = q.findProspect(g, all)
	}
	return q.prospects[key]
}

func (q *queue) findProspect(g *gang, all []*placement.Pod) prospect {
	fits := func(cause placement.Cause, stay placement.Selector) bool {
		_, fits := q.fitsIf(q.emptied(stay), seatsFor(all, cause), q.areas(g.Within), false)
		return fits
	}
	// These are the other groups of a LeaderWorkerSet.
	replicas := func(pod *placement.Pod) bool {
		return pod.Workload == all[0].Workload && !pod.Terminating && (pod.Gang == nil || pod.Gang.ID != g.ID)
	}
	switch linked := fits("", nil); {
	case linked && all[0].Workload != "" && !fits("", replicas):
		return prospect{true, true, placement.CauseReplicas}
	case linked:
		return prospect{true, true, ""}
	case fits(placement.CauseGangSize, nil):
		return prospect{true, true, placement.CauseGangSize}
	}
	for i, pod := range all {
		relaxed := *pod
		relaxed.Policy, all[i] = names.Prefer, &relaxed
	}
	return prospect{holds: fits("", nil), cause: placement.CauseGangSize}
}

func seatsFor(pods []*placement.Pod, settled placement.Cause) []*seat {
	seats := make([]*seat, len(pods))
	for i, pod := range pods {
		seats[i] = &seat{pod: pod, settled: settled}
	}
	return seats
}

// keyOf is equal for gangs that the cluster cannot tell apart.
func (q *queue) keyOf(seats []*seat, within string) string {
	counts := map[placement.ShapeID]int{}
	for _, s := range seats {
		counts[q.ShapeOf(s.pod)+placement.ShapeID(s.settled)]++
	}
	return fmt.Sprint(counts, within)
}

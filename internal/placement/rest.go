package placement

import (
	"cmp"
	"maps"
	"time"
)

const (
	// A workload is in mostPlans at most, until it has been in none for workloadRest.
	mostPlans, workloadRest = 2, 12 * time.Hour
	// waiterRest follows each plan for a waiter, in case that does not start.
	waiterRest = time.Hour
	// refusedRest follows an eviction that the API server would not allow.
	refusedRest = 10 * time.Minute
	// mostRests keeps the record within what an annotation holds.
	mostRests = 1000
)

// RestKey names a workload, a waiter or a gang.
type RestKey string

// refused ends the key of a short rest, which stands apart from the workload's count of plans.
const refused RestKey = "/refused"

// Rest keeps a workload from being moved again and again, and a waiter from having that done for it.
type Rest struct {
	// Plans counts those that it has been in. They are forgotten at Until.
	Plans int       `json:"plans"`
	Until time.Time `json:"until"`
}

// WorkloadKey names what the pod is a replica of.
func WorkloadKey(pod *Pod) RestKey {
	return RestKey(cmp.Or(string(pod.Workload), pod.Namespace+"/"+pod.Owner))
}

// WaiterKey names the pod's gang, or else the pod.
func (s *Snapshot) WaiterKey(pod *Pod) RestKey {
	if gang := s.GangOf(pod); gang != nil {
		return RestKey(gang.ID)
	}
	return RestKey(pod.ID)
}

// Resting reports whether it may be in no further plan now.
func (s *Snapshot) Resting(key RestKey) bool {
	rests := func(rest Rest) bool { return rest.Plans >= mostPlans && s.Now.Before(rest.Until) }
	return len(s.Moves.Rests) > 0 && (rests(s.Moves.Rests[key]) || rests(s.Moves.Rests[key+refused]))
}

// Full reports whether the record has no room for the rests of another plan.
func (r MoveRecord) Full(now time.Time) bool {
	return len(r.Rests) >= mostRests && len(r.pruned(now).Rests) >= mostRests
}

// pruned returns a copy without the rests that are over.
func (r MoveRecord) pruned(now time.Time) MoveRecord {
	rests := map[RestKey]Rest{}
	maps.Copy(rests, r.Rests)
	maps.DeleteFunc(rests, func(_ RestKey, rest Rest) bool { return !now.Before(rest.Until) })
	r.Rests = rests
	return r
}

// Refused returns the record after the API server would not let a pod of the workload go.
func (r MoveRecord) Refused(workload RestKey, now time.Time) MoveRecord {
	r = r.pruned(now)
	r.Rests[workload+refused] = Rest{mostPlans, now.Add(refusedRest)}
	return r
}

// With returns the record with the next state of its plan. One that has ended has its workloads rest.
func (r MoveRecord) With(plan MovePlan) MoveRecord {
	// A pod that has got its links has no cause to be moved for them again.
	if r.Plan = &plan; plan.UnderWay() || len(plan.Moves) == 0 || plan.Reason == ForLinks && plan.Failure == "" {
		return r
	}
	r = r.pruned(plan.Ended)
	counted := map[RestKey]bool{}
	for _, move := range plan.Moves {
		rest := Rest{r.Rests[move.Workload].Plans + 1, plan.Ended.Add(workloadRest)}
		if plan.Failure != "" {
			rest.Plans = mostPlans
		}
		if !counted[move.Workload] {
			r.Rests[move.Workload], counted[move.Workload] = rest, true
		}
	}
	if plan.Waiter != "" {
		r.Rests[plan.Waiter] = Rest{mostPlans, plan.Ended.Add(waiterRest)}
	}
	return r
}

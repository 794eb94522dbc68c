package snapshot

import (
	"cmp"
	"maps"
	"time"
)

const (
	// A workload is in mostPlans at most, until it has been in none for workloadCooldown.
	mostPlans, workloadCooldown = 2, 12 * time.Hour
	// waiterCooldown follows each plan for a waiter, in case that does not start.
	waiterCooldown = time.Hour
	// refusedCooldown follows an eviction that the API server would not allow.
	refusedCooldown = 10 * time.Minute
	// mostCooldowns keeps the record within what an annotation holds.
	mostCooldowns = 1000
)

// CooldownKey names a workload, a waiter or a gang.
type CooldownKey string

// refused ends the key of a short rest, which stands apart from the workload's count of plans.
const refused CooldownKey = "/refused"

// Cooldown keeps a workload from being moved again and again, and a waiter from having that done for it.
type Cooldown struct {
	// Plans counts those that it has been in. They are forgotten at Until.
	Plans int       `json:"plans"`
	Until time.Time `json:"until"`
}

// WorkloadKey names what the pod is a replica of.
func WorkloadKey(pod *Pod) CooldownKey {
	return CooldownKey(cmp.Or(string(pod.Workload), pod.Namespace+"/"+pod.Owner))
}

// WaiterKey names the pod's gang, or else the pod.
func (s *Snapshot) WaiterKey(pod *Pod) CooldownKey {
	if gang := s.GangOf(pod); gang != nil {
		return CooldownKey(gang.ID)
	}
	return CooldownKey(pod.ID)
}

// InCooldown reports whether it may be in no further plan now.
func (s *Snapshot) InCooldown(key CooldownKey) bool {
	rests := func(rest Cooldown) bool { return rest.Plans >= mostPlans && s.Now.Before(rest.Until) }
	return len(s.Moves.Cooldowns) > 0 && (rests(s.Moves.Cooldowns[key]) || rests(s.Moves.Cooldowns[key+refused]))
}

// Full reports whether the record has no room for the rests of another plan.
func (r MoveRecord) Full(now time.Time) bool {
	return len(r.Cooldowns) >= mostCooldowns && len(r.pruned(now).Cooldowns) >= mostCooldowns
}

// pruned returns a copy without the rests that are over.
func (r MoveRecord) pruned(now time.Time) MoveRecord {
	rests := map[CooldownKey]Cooldown{}
	maps.Copy(rests, r.Cooldowns)
	maps.DeleteFunc(rests, func(_ CooldownKey, rest Cooldown) bool { return !now.Before(rest.Until) })
	r.Cooldowns = rests
	return r
}

// Refused returns the record after the API server would not let a pod of the workload go.
func (r MoveRecord) Refused(workload CooldownKey, now time.Time) MoveRecord {
	r = r.pruned(now)
	r.Cooldowns[workload+refused] = Cooldown{mostPlans, now.Add(refusedCooldown)}
	return r
}

// With returns the record with the next state of its plan. One that has ended has its workloads rest.
func (r MoveRecord) With(plan MovePlan) MoveRecord {
	// A pod that has got its links has no cause to be moved for them again.
	if r.Plan = &plan; plan.UnderWay() || len(plan.Moves) == 0 || plan.Reason == ForLinks && plan.Failure == "" {
		return r
	}
	r = r.pruned(plan.Ended)
	counted := map[CooldownKey]bool{}
	for _, move := range plan.Moves {
		rest := Cooldown{r.Cooldowns[move.Workload].Plans + 1, plan.Ended.Add(workloadCooldown)}
		if plan.Failure != "" {
			rest.Plans = mostPlans
		}
		if !counted[move.Workload] {
			r.Cooldowns[move.Workload], counted[move.Workload] = rest, true
		}
	}
	if plan.Waiter != "" {
		r.Cooldowns[plan.Waiter] = Cooldown{mostPlans, plan.Ended.Add(waiterCooldown)}
	}
	return r
}

package plan

import "github.com/gpu-islands/gpu-islands/internal/snapshot"

// keepWithinQuota drops the members to come that the namespace's quotas would not let anybody create.
func (p *planner) keepWithinQuota(e *entry) {
	waiting := len(e.waiting())
	missing := len(e.members) - waiting
	if missing == 0 {
		return
	}
	standIn := e.members[waiting].pod
	for _, quota := range p.quotasOf(standIn.Namespace) {
		missing = quota.Admits(standIn, missing)
	}
	e.members = e.members[:waiting+missing]
}

// chargeQuota counts the room that an assignment has for members to come against the namespace's quotas.
func (p *planner) chargeQuota(a assignment) {
	var standIn *snapshot.Pod
	count := 0
	for _, s := range a.sets {
		if s.member.waiter == nil {
			standIn = s.member.pod
			count++
		}
	}
	if count == 0 {
		return
	}
	var left []snapshot.Quota
	for _, quota := range p.quotasOf(standIn.Namespace) {
		left = append(left, quota.Less(standIn, count))
	}
	p.quotas[standIn.Namespace] = left
}

func (p *planner) quotasOf(namespace string) []snapshot.Quota {
	if charged, is := p.quotas[namespace]; is {
		return charged
	}
	return p.Quotas[namespace]
}

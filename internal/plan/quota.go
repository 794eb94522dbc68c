package plan

import "github.com/gpu-islands/gpu-islands/internal/snapshot"

// admittedByQuota returns for how many of the entry's members that do not exist the namespace's quotas have room.
func (p *planner) admittedByQuota(e *entry) (admitted, absent int) {
	last := e.members[len(e.members)-1]
	for _, m := range e.members {
		if m.isAbsent {
			absent++
		}
	}
	admitted = absent
	if absent > 0 {
		for _, quota := range p.quotasOf(last.pod.Namespace) {
			admitted = quota.Admits(last.pod, admitted)
		}
	}
	return admitted, absent
}

// exceedsQuota reports whether the quotas would not let anybody create all of the entry's members.
func (p *planner) exceedsQuota(e *entry) bool {
	admitted, absent := p.admittedByQuota(e)
	return admitted < absent
}

// withinQuota drops the sets of the members that nobody could create, and counts the others against the quotas.
func (p *planner) withinQuota(e *entry, a assignment) assignment {
	if len(a.sets) == 0 {
		return a
	}
	admitted, _ := p.admittedByQuota(e)
	var standIn *snapshot.Pod
	var kept []set
	count := 0
	for _, s := range a.sets {
		if s.member.isAbsent {
			if count == admitted {
				continue
			}
			standIn = s.member.pod
			count++
		}
		kept = append(kept, s)
	}
	if count > 0 {
		p.chargeQuota(standIn, count)
	}
	a.sets = kept
	return a
}

func (p *planner) chargeQuota(pod *snapshot.Pod, count int) {
	var left []snapshot.Quota
	for _, quota := range p.quotasOf(pod.Namespace) {
		left = append(left, quota.Less(pod, count))
	}
	p.quotas[pod.Namespace] = left
}

func (p *planner) quotasOf(namespace string) []snapshot.Quota {
	if charged, is := p.quotas[namespace]; is {
		return charged
	}
	return p.Quotas[namespace]
}

// Package plan decides what is to be done for pending pods: whom kube-scheduler should try again, and who is in
// their way. Like placement, it works on a snapshot, and has no I/O, clock or Kubernetes types.
package plan

import (
	"cmp"
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Plan is what a snapshot calls for.
type Plan struct {
	// Wake holds the pods that kube-scheduler should try again. It parks a refused pod for up to five minutes,
	// and does not watch GPUTopologies.
	Wake map[placement.PodID]*placement.Pending
	// Eviction is nil if there is none. A plan has one at most, since the next has to see what that leaves.
	Eviction *Eviction
	// Nominations holds the next state of those of the extender's own that change. The zero value ends one.
	Nominations map[*placement.Pending]placement.Nomination
}

// Make looks at each pending pod, the most urgent first.
func Make(s *placement.Snapshot) Plan {
	p := Plan{
		Wake: map[placement.PodID]*placement.Pending{}, Nominations: map[*placement.Pending]placement.Nomination{},
	}
	var pods []*placement.Pending
	for _, pod := range s.Pending {
		if !pod.Unseen && (pod.Attempt.Refused() || pod.Inherited || pod.Nomination.Ours()) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *placement.Pending) int {
		longer := a.WaitingSince.Compare(b.WaitingSince)
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), longer, cmp.Compare(a.ID, b.ID))
	})
	for _, pod := range pods {
		p.add(s.Cycle(pod.Pod), pod)
	}
	return p
}

func (p *Plan) add(c *placement.Cycle, pod *placement.Pending) {
	s, refused := c.Snapshot, pod.Attempt.Refused()
	fitsNow := refused && (s.PassThrough || slices.ContainsFunc(pod.Attempt.Nodes, func(name string) bool {
		return c.Verdict(s.Node(name)).Fits()
	}))
	if fitsNow || pod.Inherited {
		p.Wake[pod.ID] = pod
	}

	// A node that is being cleared is seen through, so that a pod has victims on one node at a time.
	nomination, node := pod.Nomination, s.Node(pod.Nomination.Node)
	clearing := s.Clearing(nomination)
	switch {
	case !nomination.Ours():
		if refused && !fitsNow && !clearing {
			p.addEviction(c, pod)
		}
	case !c.Verdict(node).Fits() && (clearing || new(c.Fit(c.Prospect(node))).Fits()):
		if nomination.Until.Sub(s.Now) < placement.NominationLife*2/3 {
			nomination.Until = s.Now.Add(placement.NominationLife)
			p.Nominations[pod] = nomination
		}
	case s.Now.After(nomination.Until), !c.Verdict(node).Fits():
		p.Nominations[pod] = placement.Nomination{}
	}
}

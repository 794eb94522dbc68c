package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// victimsShow is how long after a nomination the cache may take to show its victims terminating.
const victimsShow = 5 * time.Second

// nomination ties a pending pod to the node where others are making room for it. kube-scheduler's own
// holds only a count of GPUs, so a smaller pod could still break the island that is being cleared.
type nomination struct {
	node string
	// until is when one of the extender's own lapses. It is zero for one that the pod's status shows.
	until time.Time
}

// nominee is a node's side of a nomination.
type nominee struct {
	placement.Request
	since time.Time
}

func (n nominee) recent() bool { return time.Since(n.since) < victimsShow }

// Nominate holds a set on the node for the pod, against pods of lower or equal priority, until the given time.
func (s *State) Nominate(pod types.UID, request placement.Request, nodeName string, until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nominate(pod, request, nomination{nodeName, until})
}

// Nomination describes the node that is being cleared for a pod. The zero value means that there is none.
type Nomination struct {
	Node string
	// Ours is false if kube-scheduler chose the node.
	Ours bool
	// Pending is true while victims may be on their way out there.
	Pending bool
}

// Nominated returns the pod's nomination.
func (s *State) Nominated(pod types.UID) Nomination {
	s.mu.RLock()
	defer s.mu.RUnlock()
	found, ok := s.nominations[pod]
	if !ok {
		return Nomination{}
	}
	n := s.nodes[found.node]
	pending := n.nominees[pod].recent() || n.anyTenant(func(t tenant) bool { return t.leaving })
	return Nomination{Node: found.node, Ours: !found.until.IsZero(), Pending: pending}
}

// Withdraw ends a pod's nomination.
func (s *State) Withdraw(pod types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdraw(pod)
}

// ExpireNominations ends those of the extender's own that have lapsed.
func (s *State) ExpireNominations(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pod, n := range s.nominations {
		if !n.until.IsZero() && n.until.Before(now) {
			s.withdraw(pod)
		}
	}
}

// followScheduler notes a pending pod. It takes over the nomination in its status, which makes it outlive a restart.
func (s *State) followScheduler(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups.set(pod, gpupod.Group(pod))
	switch nodeName := pod.Status.NominatedNodeName; {
	case !s.nominations[pod.UID].until.IsZero(): // the status can still show one that came to nothing
	case nodeName == "":
		s.withdraw(pod.UID)
	default:
		request, _ := gpupod.Request(pod, names.Auto) // only its size and priority matter
		s.nominate(pod.UID, request, nomination{node: nodeName})
	}
}

func (s *State) nominate(pod types.UID, request placement.Request, next nomination) {
	if s.nominations[pod].node != next.node {
		s.withdraw(pod)
		s.change(next.node, func(n *node) { n.nominees[pod] = nominee{request, time.Now()} })
	}
	s.nominations[pod] = next
}

func (s *State) withdraw(pod types.UID) {
	if old, ok := s.nominations[pod]; ok {
		delete(s.nominations, pod)
		s.change(old.node, func(n *node) { delete(n.nominees, pod) })
	}
}

// Prospect returns the node as a pod will find it once the terminating pods have gone.
func (s *State) Prospect(name string, pod types.UID, priority int32) placement.Node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if n := s.nodes[name]; n != nil {
		return n.prospect(pod, priority)
	}
	return placement.Node{}
}

// CouldEvict reports whether the node would accept the request if all unprotected pods of lower priority left.
func (s *State) CouldEvict(name string, pod types.UID, request placement.Request) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	n := s.nodes[name]
	lower := func(t tenant) bool { return t.priority < request.Priority && !t.protected }
	if n == nil || !n.anyTenant(lower) {
		return false
	}
	view := n.prospect(pod, request.Priority)
	view.Free |= n.heldBy(lower)
	return placement.Judge(view, request).Tier != placement.Refused
}

func (n *node) anyTenant(matches func(tenant) bool) bool {
	for _, t := range n.tenants {
		if matches(t) {
			return true
		}
	}
	return false
}

// heldBy returns the healthy GPUs of the tenants that match.
func (n *node) heldBy(matches func(tenant) bool) (gpus topology.Set) {
	if n.view.Allocator == nil {
		return 0
	}
	assignments, _ := n.assign(n.view.Healthy, "")
	for uid, t := range n.tenants {
		if matches(t) {
			gpus |= assignments[uid].GPUs & n.view.Healthy
		}
	}
	return gpus
}

// prospect frees the GPUs of terminating pods, and takes out a set for each nominee that the pod has to respect.
func (n *node) prospect(pod types.UID, priority int32) placement.Node {
	view := n.viewFor(pod)
	if view.Allocator == nil {
		return view
	}
	view.Free |= n.heldBy(func(t tenant) bool { return t.leaving })

	byRank := func(a, b types.UID) int {
		return cmp.Or(cmp.Compare(n.nominees[b].Priority, n.nominees[a].Priority), cmp.Compare(a, b))
	}
	for _, uid := range slices.SortedFunc(maps.Keys(n.nominees), byRank) {
		nominee := n.nominees[uid]
		if uid == pod || nominee.Priority < priority {
			break // among equal nominees this order decides, or each would keep the set from the other
		}
		if _, binding := n.reserved[uid]; binding {
			continue
		}
		choice, err := view.Choose(view.Free, nominee.Request)
		switch {
		case err == nil && (choice.Quality == topology.Linked || !view.CouldLink(nominee.Request)):
			view.Free &^= choice.GPUs
		case nominee.recent():
			view.Free = 0 // its victims are not terminating yet, so any free GPU may be part of its set
		}
		// Otherwise its set has been taken, and kube-scheduler may never clear the nomination.
	}
	return view
}

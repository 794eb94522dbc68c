package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// members are the GPU pods of a group that neither have ended nor are terminating.
type members struct {
	// nodes holds the node of each that is bound, and waiting the size of each other.
	nodes   map[types.UID]string
	waiting map[types.UID]int
}

// groups follows all groups.
type groups struct {
	members map[placement.GroupID]members
	// incomplete holds those with waiting members.
	incomplete map[placement.GroupID]bool
	of         map[types.UID]placement.GroupID
}

func newGroups() groups {
	return groups{map[placement.GroupID]members{}, map[placement.GroupID]bool{}, map[types.UID]placement.GroupID{}}
}

// set takes the pod out of its last group, and puts it into the given one, if any.
func (g groups) set(pod *corev1.Pod, id placement.GroupID) {
	if last, ok := g.of[pod.UID]; ok {
		m := g.members[last]
		delete(g.of, pod.UID)
		delete(m.nodes, pod.UID)
		if delete(m.waiting, pod.UID); len(m.waiting) == 0 {
			delete(g.incomplete, last)
		}
		if len(m.nodes)+len(m.waiting) == 0 {
			delete(g.members, last)
		}
	}
	if id == "" || pod.DeletionTimestamp != nil {
		return
	}
	if _, ok := g.members[id]; !ok {
		g.members[id] = members{map[types.UID]string{}, map[types.UID]int{}}
	}
	if g.of[pod.UID] = id; pod.Spec.NodeName == "" {
		g.members[id].waiting[pod.UID], g.incomplete[id] = gpupod.GPUs(pod), true
	} else {
		g.members[id].nodes[pod.UID] = pod.Spec.NodeName
	}
}

// fellows returns the nodes of a group's members, with the binds that are in flight, and the sizes of those that wait.
// It leaves one pod out. The caller holds the lock.
func (s *State) fellows(id placement.GroupID, pod types.UID) (nodes []string, waiting []int) {
	m := s.groups.members[id]
	nodes = slices.Collect(maps.Values(m.nodes))
	for uid, r := range s.reservations {
		if r.group == id && uid != pod {
			nodes = append(nodes, r.grants[len(r.grants)-1].Node)
		}
	}
	for uid, gpus := range m.waiting {
		if uid != pod && s.reservations[uid] == nil {
			waiting = append(waiting, gpus)
		}
	}
	return nodes, waiting
}

func (s *State) group(id placement.GroupID, pod types.UID) *placement.Group {
	nodes, waiting := s.fellows(id, pod)
	group := &placement.Group{Waiting: 1 + len(waiting), Claimed: map[placement.Site]int{}}
	for _, node := range nodes {
		group.Add(node, s.site(node))
	}
	return group
}

// GroupNodes counts the nodes that the pod's group has.
func (s *State) GroupNodes(pod types.UID, request placement.Request) int {
	if request.Group == "" {
		return 0
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.group(request.Group, pod).Nodes()
}

// Standings ranks the judged nodes for the pod's group. It returns nil if there is none.
func (s *State) Standings(pod types.UID, request placement.Request, nodes []string, verdicts []*placement.Verdict) []*placement.Standing {
	if request.Group == "" {
		return nil
	}
	sites := make([]placement.Site, len(nodes))
	s.mu.RLock()
	for i, name := range nodes {
		if verdicts[i].Tier != placement.Refused {
			sites[i] = s.site(name)
		}
	}
	group := s.group(request.Group, pod)
	for other := range s.groups.incomplete {
		if begun, waiting := s.fellows(other, pod); other != request.Group && len(begun) > 0 {
			gpus := 0
			for _, size := range waiting {
				gpus += size
			}
			group.Claimed[s.site(slices.Min(begun))] += (gpus + request.GPUs - 1) / request.GPUs
		}
	}
	s.mu.RUnlock()
	return group.Standings(nodes, sites, verdicts)
}

// nearerNode reports whether members that were bound since the offer make another of its nodes the nearer one. The caller holds the lock.
func (s *State) nearerNode(pod types.UID, request placement.Request, chosen string, tier placement.Tier, offer Offer) bool {
	if request.Group == "" {
		return false
	}
	group := s.group(request.Group, pod)
	distance := group.Distance(chosen, s.site(chosen))
	return group.Nodes() != offer.GroupNodes && slices.ContainsFunc(offer.Nodes, func(name string) bool {
		return group.Distance(name, s.site(name)) < distance && placement.Judge(s.view(name, pod, request.Priority), request).Tier >= tier
	})
}

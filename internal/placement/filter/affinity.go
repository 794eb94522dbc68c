package filter

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// podsByDomain holds pods by the key of a node label, and then by their node's value for it.
type podsByDomain map[string]map[string][]*snapshot.Pod

func (d podsByDomain) add(key string, n *snapshot.Node, pod *snapshot.Pod) {
	value, labelled := n.Labels[key]
	if !labelled {
		return
	}
	if d[key] == nil {
		d[key] = map[string][]*snapshot.Pod{}
	}
	d[key][value] = append(d[key][value], pod)
}

// near returns the pods in the node's domain.
func (d podsByDomain) near(key string, n *snapshot.Node) []*snapshot.Pod {
	value, labelled := n.Labels[key]
	if !labelled {
		return nil
	}
	return d[key][value]
}

// any reports whether a pod in any domain passes the test.
func (d podsByDomain) any(test func(*snapshot.Pod) bool) bool {
	for _, byValue := range d {
		for _, pods := range byValue {
			if slices.ContainsFunc(pods, test) {
				return true
			}
		}
	}
	return false
}

// checkPodAffinity applies the pod's required affinity and anti-affinity, and the anti-affinity of other pods.
func checkPodAffinity(f *Filter, n *snapshot.Node, view snapshot.View) Status {
	if view.IsEmpty() {
		return Status{}
	}
	stays := func(pod *snapshot.Pod) bool { return f.Snapshot.MayStay(pod, view) }
	census := f.census()
	for key := range census.repelling {
		if slices.ContainsFunc(census.repelling.near(key, n), stays) {
			return Status{Reason: "an anti-affinity between pods rules the node out", BetweenPods: true}
		}
	}
	// The first of some pods that need each other may go to any domain.
	isFirst := f.Snapshot.Needs(f.Pod, f.Pod) && !census.needed.any(stays)
	for _, term := range f.Pod.RequiredAffinityTerms {
		met := isFirst || slices.ContainsFunc(census.needed.near(term.TopologyKey, n), stays)
		if !met {
			return Status{Reason: "the pod's affinity to other pods rules the node out", BetweenPods: true}
		}
	}
	return Status{}
}

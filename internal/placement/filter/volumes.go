package filter

import (
	"slices"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// checkVolumes refuses a node from which one of the pod's bound volumes cannot be reached.
func checkVolumes(f *Filter, n *snapshot.Node, _ snapshot.View) Status {
	for _, claim := range f.Pod.PVCs {
		if reaches := f.Snapshot.Volumes[claim].Reaches; reaches != nil && !reaches(n) {
			return unresolvable("one of the pod's volumes cannot be reached from the node")
		}
	}
	return Status{}
}

// checkClaimUsers refuses every node while another pod has one of the pod's ReadWriteOncePod claims.
func checkClaimUsers(f *Filter, _ *snapshot.Node, view snapshot.View) Status {
	if len(f.Pod.PVCs) == 0 || view.IsEmpty() {
		return Status{}
	}
	stays := func(pod *snapshot.Pod) bool { return f.Snapshot.MayStay(pod, view) }
	if slices.ContainsFunc(f.census().claimUsers, stays) {
		return Status{Reason: "another pod has one of the pod's ReadWriteOncePod claims", BetweenPods: true}
	}
	return Status{}
}

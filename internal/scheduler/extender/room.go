package extender

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// room is a node's resources other than GPUs.
type room struct {
	pod *corev1.Pod
	// pods may be evicted, and proposed are the indexes of kube-scheduler's victims among them.
	pods     []*corev1.Pod
	proposed []int
	// spare is what there would be if all of pods were gone.
	spare corev1.ResourceList
}

// complete adds kube-scheduler's victims to the chosen ones, but spares those that it wanted only for their GPUs.
func (r room) complete(chosen []int) []int {
	victims, spare := slices.Clone(chosen), r.spare.DeepCopy()
	var optional []int
	for i, other := range r.pods {
		switch {
		case slices.Contains(chosen, i):
		case !slices.Contains(r.proposed, i):
			gpupod.Subtract(spare, gpupod.Requests(other))
		case gpupod.GPUs(other) == 0 || other.DeletionTimestamp != nil || mayConflict(r.pod, other):
			victims = append(victims, i)
		default:
			optional = append(optional, i)
		}
	}
	needs := gpupod.Requests(r.pod)
	delete(needs, names.GPUResource)
	slices.SortStableFunc(optional, func(a, b int) int { return byFallingPriority(r.pods[a], r.pods[b]) })
	for _, i := range optional {
		kept := spare.DeepCopy()
		if gpupod.Subtract(kept, gpupod.Requests(r.pods[i])); cluster.Shortfall(needs, kept) == "" {
			spare = kept
		} else {
			victims = append(victims, i)
		}
	}
	return victims
}

// mayConflict reports whether kube-scheduler may have picked victim for a reason that is no resource.
func mayConflict(pod, victim *corev1.Pod) bool {
	repels := func(a, b *corev1.Pod) bool {
		return a.Spec.Affinity != nil && a.Spec.Affinity.PodAntiAffinity != nil &&
			slices.ContainsFunc(a.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
				func(term corev1.PodAffinityTerm) bool { return selects(term.LabelSelector, b) })
	}
	spreads := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && selects(c.LabelSelector, victim)
	})
	return repels(pod, victim) || repels(victim, pod) || spreads ||
		overlap(gpupod.HostPorts(pod), gpupod.HostPorts(victim)) || overlap(cluster.Claims(pod), cluster.Claims(victim))
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

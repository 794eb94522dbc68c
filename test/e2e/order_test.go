package e2e

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func recordOf(pod *corev1.Pod) (record snapshot.Record) {
	_ = json.Unmarshal([]byte(gpupod.Condition(pod, names.QueuedCondition).Message), &record) // a pod may have none
	return record
}

// A gang has one place for all its members, and waits for more than any one of them needs.
func inGang(pod *corev1.Pod) bool { return pod.Annotations[names.GroupSizeAnnotation] != "" }

// checkOrder looks, when a pod is bound, at the pods like it that began to wait earlier. Binds can overtake each
// other, so such a pod may still be pending, but only while GPUs are left for it.
func (s *soak) checkOrder(bound *corev1.Pod) {
	if promiseOf(bound) == 0 || inGang(bound) {
		return
	}
	since, like := cmp.Or(recordOf(bound).WaitingSince, bound.CreationTimestamp.Time), gpupod.Read(bound).Request
	if !recordOf(bound).WaitingSince.IsZero() {
		s.tally["pods: left the queue, with the order checked"]++
	}
	for _, other := range s.pods {
		record, request := recordOf(other), gpupod.Read(other).Request
		pending := other.Spec.NodeName == "" && other.DeletionTimestamp == nil
		earlier := !record.WaitingSince.IsZero() && record.WaitingSince.Before(since) && len(record.Expired) == 0
		alike := request.GPUs == like.GPUs && request.Policy == like.Policy && request.Priority >= like.Priority
		if pending && earlier && alike && !inGang(other) && !s.hasRoomFor(request) {
			s.t.Errorf("%s started before %s, which has waited since %v", bound.Name, other.Name, record.WaitingSince)
		}
	}
}

// hasRoomFor goes by the promises, so it takes the GPUs of the default scheduler's pods as free.
func (s *soak) hasRoomFor(request snapshot.Request) bool {
	const gpus, islandSize = 16, 4
	return slices.ContainsFunc([]*node{first, second}, func(n *node) bool {
		free := topology.Set(1<<gpus - 1)
		for _, pod := range s.pods {
			if pod.Spec.NodeName == n.name && gpupod.Live(pod) {
				free &^= promiseOf(pod)
			}
		}
		most := free.Len()
		if request.Policy != names.Prefer {
			most = 0
			for ; free != 0; free >>= islandSize {
				most = max(most, (free & (1<<islandSize - 1)).Len())
			}
		}
		return most >= request.GPUs
	})
}

package compat

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// While recording, the extender takes over from the release's own. Otherwise it finds what that has stored.
func TestAnUpgradeKeepsPlacesHoldsAndMoves(t *testing.T) {
	from := releases
	if recordFrom == "" {
		var err error
		from, err = releasesWith(queueSample)
		must(t, err)
	}
	for _, r := range from {
		t.Run(string(r), func(t *testing.T) {
			s := startQueueScene(t)
			if recordFrom != "" {
				s.record(t, r)
			} else {
				s.restore(t, r)
			}

			s.remove(t, "withdrawn") // so that each place has to be written anew
			s.upgrade(t)
			s.wantPlacesKept(t)
			s.wantHeldGPUsRefused(t)
			s.wantMoveFinished(t)
			s.wantStartsInOrder(t)
		})
	}
}

func (s *queueScene) wantPlacesKept(t *testing.T) {
	for i, w := range waiters()[1:] {
		pod := s.pods[w.pod.Name]
		before := recordOf(pod)
		s.wantTold(t, pod, fmt.Sprintf("Place %d ", i+1), w.held)
		wantWhole(t, pod.Name, before, recordOf(pod))
	}
}

func recordOf(pod *corev1.Pod) string { return gpupod.Condition(pod, names.QueuedCondition).Message }

func (s *queueScene) wantHeldGPUsRefused(t *testing.T) {
	// Each would fit but for what is held on its node. One of 4 GPUs would be a rival, and make plain fall back.
	for node, gpus := range map[string]int{"held": 3, "gang": 1, "from": 1, "to": 1} {
		late := lab.Pod("late-for-"+node, gpus, lab.On(node), lab.WithPolicy(names.Prefer))
		s.create(t, late)
		_, err := s.AwaitTurnedAway(t.Context(), late, names.MessagePrefix)
		must(t, err)
		s.remove(t, late.Name)
	}
}

func (s *queueScene) wantMoveFinished(t *testing.T) {
	s.create(t, lab.Pod("replacement", 1, replica))
	s.wantGPUs(t, "replacement", "to", "7")
	s.MustKubectl(t, "patch", "pod", "moved", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	s.wantGPUs(t, "cleared-for", "from", "0,1,2,3")
	must(t, lab.Until(t.Context(), func() error {
		failure, err := s.movesOutcome(t)
		if failure != "" {
			t.Fatal("the plan of moves was given up, because", failure)
		}
		return err
	}))
}

func (s *queueScene) wantStartsInOrder(t *testing.T) {
	const all = "0,1,2,3,4,5,6,7"
	s.remove(t, "on-full", "on-held-4", "on-gang-0")
	s.wantGPUs(t, "whole", "full", all)
	s.wantGPUs(t, "plain", "held", "4,5,6,7")
	s.wantTold(t, s.pods["member-0"], "Place 1 ")

	s.remove(t, "whole", "on-held-0", "on-held-1", "on-gang-4")
	s.wantGPUs(t, "also-whole", "full", all)
	s.wantGPUs(t, "linked", "held", "0,1,2,3")
	s.wantGPUs(t, "member-0", "gang", "0,1,2,3")
	s.wantGPUs(t, "member-1", "gang", "4,5,6,7")
}

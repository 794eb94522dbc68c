package plan_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// markHolders makes most of them movable, some with demands.
func (w *world) markHolders(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(w.holders)) {
		pod := w.holders[name]
		if w.random.IntN(5) > 0 {
			fixture.Replica(name)(pod)
		}
		pick(w.random, lab.WithCPUs(1), lab.WithCPUs(2), lab.WithCPUs(1), lab.On(pod.Spec.NodeName, "node-0"))(pod)
	}
	w.fill(t)
}

// startWaiters starts all that can.
func (w *world) startWaiters(t *testing.T) {
	for started := true; started; {
		started = false
		for _, waiter := range w.Plan().Queue {
			pod := w.waiters[waiter.Pending.Name]
			if waiter.Reservation.Ready && w.Schedule(t, pod) {
				w.holders[pod.Name], started = pod, true
				delete(w.waiters, pod.Name)
			}
		}
	}
}

// carryOut has each victim end, and its replacement go through the extender's own filter and bind.
func (w *world) carryOut(t *testing.T, p *snapshot.MovePlan) {
	before := w.Snapshot()
	w.BeginMoves(p)
	for _, move := range p.Moves {
		w.Remove(w.holders[move.Name])
	}
	w.Plan()
	for _, move := range p.Moves {
		pod := w.holders[move.Name]
		delete(w.holders, pod.Name)
		pod.Name, pod.Spec.NodeName, pod.Status = pod.Name+"'", "", corev1.PodStatus{Phase: corev1.PodRunning}
		pod.UID, w.holders[pod.Name] = types.UID(pod.Name), pod
		if delete(pod.Annotations, names.GPUsAnnotation); !w.Schedule(t, pod) {
			t.Fatalf("the victim of %+v has no place", move)
		}
		n := w.Snapshot().Node(pod.Spec.NodeName)
		was := before.Node(move.From.Node).Topology.Quality(move.From.Set())
		if is := n.Topology.Quality(n.Holder(snapshot.PodID(pod.UID)).GPUs); is < was {
			t.Errorf("%+v takes a pod from %s to %s", move, was, is)
		}
	}
	if next := w.FollowMoves(); next.UnderWay() || next.Failure != "" {
		t.Fatalf("the plan has come to %+v", next)
	}
}

func TestMovesKeepTheirPromisesAndComeToAnEnd(t *testing.T) {
	reasons := map[snapshot.MoveReason]int{}
	eachWorld(t, func(t *testing.T, w *world) {
		w.markHolders(t)
		// Days pass between the plans, so that no rest is what ends them.
		for left := len(w.waiters) + 8*len(w.presets); ; left-- {
			time.Sleep(48 * time.Hour)
			if w.startWaiters(t); left < 0 {
				t.Fatal("the moves go on")
			}
			p := w.Moves()
			if p == nil {
				return
			}
			reasons[p.Reason]++
			w.carryOut(t, p)
			waiting := len(w.waiters)
			if w.startWaiters(t); p.Reason == snapshot.ForWaiter && len(w.waiters) == waiting {
				t.Fatalf("no pod has started after %+v", p)
			}
		}
	})
	if reasons[snapshot.ForWaiter] < 5 || reasons[snapshot.ForLinks] < 5 {
		t.Errorf("the worlds had too few plans: %v", reasons)
	}
}

func TestDefragFreesWhatItSays(t *testing.T) {
	plans := 0
	eachWorld(t, func(t *testing.T, w *world) {
		clear(w.waiters)
		w.markHolders(t)
		s, size := w.Snapshot(), pick(w.random, 2, 4, 4, 8)
		p := disruption.Defrag(s, size, nil)
		if p == nil {
			return
		}
		plans++
		w.carryOut(t, p)
		was, is := placement.FreeLinkedSets(s, size), placement.FreeLinkedSets(w.Snapshot(), size)
		said := placement.FreeLinkedSets(disruption.After(s, p.Moves), size)
		if is != said || is < was+len(p.Sets) {
			t.Errorf("sets of %d: %d before, %d foretold, and %d after %+v", size, was, said, is, p)
		}
	})
	if plans < 5 {
		t.Errorf("the worlds had only %d plans", plans)
	}
}

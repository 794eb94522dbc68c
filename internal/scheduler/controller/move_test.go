package controller

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// twoToMove has a waiter for which a and b have to leave one island.
func twoToMove() []*corev1.Pod {
	return []*corev1.Pod{
		fixture.Holder("a", "node", []int{0}, fixture.Replica("a")),
		fixture.Holder("b", "node", []int{1}, fixture.Replica("b")),
		fixture.Holder("fixed", "node", []int{4}),
		fixture.Pod("waiter", 4, fixture.WaitingSince(time.Time{}.Add(time.Hour))),
	}
}

func (r *rig) evictions() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	isWake := func(action string) bool { return strings.HasPrefix(action, "wake") }
	return strings.Join(slices.DeleteFunc(slices.Clone(r.actions), isWake), ", ")
}

func TestWhatIsEvictedForAMove(t *testing.T) {
	const both = "try a, try b, evict a, evict b"
	spent, lost := apierrors.NewTooManyRequests("the budget is spent", 1), errors.New("timeout")
	for name, test := range map[string]struct {
		refusals map[string]error
		// stored changes a pod in the API server, before the watch shows that.
		stored map[int]lab.PodOption
		want   string
		holds  int
	}{
		"all may go":          {want: both, holds: 2},
		"a dry run fails":     {refusals: map[string]error{"try b": spent}, want: "try a, try b"},
		"the first is kept":   {refusals: map[string]error{"evict a": spent}, want: "try a, try b, evict a"},
		"the second is kept":  {refusals: map[string]error{"evict b": spent}, want: both, holds: 1},
		"an answer is lost":   {refusals: map[string]error{"evict a": lost}, want: "try a, try b, evict a", holds: 1},
		"a mark is withdrawn": {stored: map[int]lab.PodOption{0: lab.Annotated(names.MovableAnnotation, "false")}},
		"the waiter is bound": {stored: map[int]lab.PodOption{3: lab.BoundTo("other")}, want: "try a, try b"},
	} {
		withRig(t, test.refusals, nil, func(r *rig) {
			for i, pod := range twoToMove() {
				stored := pod.DeepCopy()
				if change := test.stored[i]; change != nil {
					change(stored)
				}
				lab.Must(t, r.api.Create(r.t.Context(), stored))
				r.Add(pod)
			}
			time.Sleep(5 * time.Second)
			got, holds := r.evictions(), r.Snapshot().Moves.Plan.Reservations()
			if got != test.want || len(holds) != test.holds {
				t.Errorf("%s: got %q and the holds %+v", name, got, holds)
			}
		})
	}
}

func TestARequestThatHasLapsedMovesNobody(t *testing.T) {
	c := fixture.New(t, "node")
	c.Add(twoToMove()[:3]...)
	for left, moves := range map[time.Duration]int{time.Minute: 2, -time.Minute: 0} {
		request := snapshot.DefragRequest{GPUs: 4, Pods: []snapshot.PodID{"a", "b"}, Until: time.Now().Add(left)}
		if got := answer(c.Snapshot(), request); len(got.Moves) != moves {
			t.Errorf("with %v left, got %+v", left, got)
		}
	}
}

func TestARequestMovesOnlyThePodsThatWereShown(t *testing.T) {
	c := fixture.New(t, "node")
	c.Add(twoToMove()[:3]...)
	request := snapshot.DefragRequest{GPUs: 4, Pods: []snapshot.PodID{"a"}, Until: time.Now().Add(time.Minute)}
	if got := answer(c.Snapshot(), request); got.Moves != nil || got.Failure == "" {
		t.Errorf("got %+v", got)
	}
}

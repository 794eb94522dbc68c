package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// addGangs adds some to the world's waiters.
func (w *world) addGangs(t *testing.T) (gangs [][]*corev1.Pod) {
	for i := range 1 + w.random.IntN(4) {
		name, size := fmt.Sprint("gang-", i, "-"), 2+w.random.IntN(3)
		model, members := w.randomPod(name), []*corev1.Pod{}
		lab.InGang(name, size)(model)
		neverPreempts(model)
		if w.random.IntN(4) == 0 {
			lab.WithHostPort(80)(model)
		}
		for j := range size {
			pod := model.DeepCopy()
			pod.Name += fmt.Sprint(j)
			pod.UID += types.UID(fmt.Sprint(j))
			fixture.WaitingSince(time.Now().Add(-time.Duration(w.random.Int64N(int64(20 * time.Minute)))))(pod)
			w.waiters[pod.Name], members = pod, append(members, pod)
		}
		gangs = append(gangs, members)
	}
	w.fill(t)
	return gangs
}

// settle has kube-scheduler try all waiters, in any order, until no more start.
func (w *world) settle(t *testing.T) {
	for idle := 0; idle < 3; idle++ {
		w.Plan()
		waiters := slices.Sorted(maps.Keys(w.waiters))
		w.random.Shuffle(len(waiters), func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
		for _, name := range waiters {
			if pod := w.waiters[name]; w.Schedule(t, pod) {
				w.holders[name], idle = pod, 0
				delete(w.waiters, name)
			}
		}
		time.Sleep(time.Millisecond)
	}
}

func TestGangsStartWholeAndNoneBlocksAnother(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		gangs := w.addGangs(t)
		waits := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }
		for w.settle(t); len(w.holders) > 0; w.settle(t) {
			wantNoGPUHeldTwice(t, w, w.Plan())
			for _, members := range gangs {
				if slices.ContainsFunc(members, func(pod *corev1.Pod) bool { return waits(pod) != waits(members[0]) }) {
					t.Fatalf("the gang of %s has started in part", members[0].Name)
				}
			}
			ended := pick(w.random, slices.Sorted(maps.Keys(w.holders))...)
			w.Remove(w.holders[ended])
			delete(w.holders, ended)
			time.Sleep(time.Duration(w.random.IntN(600)) * time.Second)
		}
		for _, waiter := range w.Plan().Queue {
			never := waiter.Hopeless || waiter.Gang != nil && !waiter.Gang.Possible()
			if !never || waiter.Reservation.Exists() {
				t.Errorf("%s still waits in an empty cluster: %+v %+v", waiter.Pending.Name, waiter, waiter.Gang)
			}
		}
	})
}

package node

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// stubborn starts a pod whose processes run until the test says otherwise. The kubelet has forgotten it already.
func (r *rig) stubborn(gpus topology.Set) *corev1.Pod {
	pod := r.bind("old", gpus.Len())
	r.admit(pod, gpus, gpus)
	r.run(pod)
	r.running.Store(pod.UID, true)
	delete(r.listed, client.ObjectKeyFromObject(pod))
	return pod
}

func (r *rig) followDeparted() { go r.ledger.FollowDeparted(r.t.Context(), r.podsWithProcesses) }

func (r *rig) wantLingering(want topology.Set) {
	r.t.Helper()
	synctest.Wait()
	var got topology.Set
	for _, h := range r.ledger.Snapshot().Departed {
		got |= r.store.GPUs().Set(h.GPUs...)
		if h.GoneBy.IsZero() {
			r.t.Errorf("the departure of %s has no time", h.Name)
		}
	}
	if got != want {
		r.t.Errorf("deleted pods keep GPUs %s, want %s", got, want)
	}
}

func TestAForceDeletedPodKeepsItsGPUsWhileItHasProcesses(t *testing.T) {
	restarted := func(r *rig, old *corev1.Pod, dir string) *rig {
		if err := r.ledgerFile.Save(r.ledger.Record()); err != nil {
			r.t.Fatal(err)
		}
		next := newRig(r.t, dir)
		next.running.Store(old.UID, true)
		next.ledger.PodsSynced()
		return next
	}
	for name, remove := range map[string]func(r *rig, old *corev1.Pod, dir string) *rig{
		"the watch shows the deletion": func(r *rig, old *corev1.Pod, _ string) *rig {
			r.ledger.RemovePod(old)
			return r
		},
		"the kubelet learns of it first": func(r *rig, _ *corev1.Pod, _ string) *rig { return r },
		"the plugin is down meanwhile":   restarted,
		"the plugin restarts afterwards": func(r *rig, old *corev1.Pod, dir string) *rig {
			r.ledger.RemovePod(old)
			return restarted(r, old, dir)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				r := newRig(t, dir)
				old := r.stubborn(set(0, 1, 2, 3))
				r = remove(r, old, dir)
				r.followDeparted()

				r.admit(r.bind("next", 2), all, set(4, 5))
				time.Sleep(time.Hour)
				r.wantLingering(set(0, 1, 2, 3))
				r.running.Clear()
				time.Sleep(time.Second)
				r.wantLingering(0)
			})
		})
	}
}

func TestAPodWithNoOthersGetsLingeringGPUsAndAnEvent(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.ledger.RemovePod(r.stubborn(set(0, 1)))
		r.bind("waiting", 4, promised(4, 5, 6, 7))
		defer r.within(0)()
		r.admit(r.bind("bypass", 3), all, set(0, 2, 3))
		r.wantEvents(names.ReasonStillInUse)
	})
}

// An extender that is older than the plugin, or has heard nothing from it, promises such GPUs.
func TestAPromiseOfLingeringGPUsIsKeptWithAnEvent(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.ledger.RemovePod(r.stubborn(set(0, 1)))
		r.admit(r.bind("other", 2, promised(4, 5)), all, set(4, 5))
		r.admit(r.bind("next", 4, require, promised(0, 1, 2, 3)), all&^set(4, 5), set(0, 1, 2, 3))
		r.wantEvents(names.ReasonStillInUse)
	})
}

func TestADepartedPodHasItsGracePeriod(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := r.stubborn(set(0, 1)).DeepCopy()
		old.Spec.TerminationGracePeriodSeconds = new(int64(600))
		r.setPod(old)
		r.ledger.RemovePod(old)
		if left := time.Until(r.ledger.Snapshot().Departed[0].GoneBy); left != 10*time.Minute {
			t.Errorf("it has %v left", left)
		}
	})
}

func TestAPodThatHasEndedKeepsNoGPU(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.fail(r.stubborn(set(0, 1)))
		r.wantLingering(0)
	})
}

func TestAPodWithoutProcessesIsForgottenAtOnceBesideOneThatLingers(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.followDeparted()
		quick := r.bind("quick", 2)
		r.admit(quick, all, set(0, 1))
		r.ledger.RemovePod(r.stubborn(set(6, 7)))
		synctest.Wait()
		r.ledger.RemovePod(quick)
		r.wantLingering(set(6, 7))
	})
}

// The extender has seen the pod end, and promised its GPUs, before the plugin's watch shows that.
func TestAnEndThatTheWatchShowsLateVoidsNoPromise(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.stubborn(set(6, 7))
		r.running.Clear()
		r.admit(r.bind("next", 2, promised(6, 7)), all, set(6, 7))
		r.wantEvents()
	})
}

// The watch's first list can be older than the read by which a pod was admitted.
func TestAPodThatTheWatchShowsLateHasNotDeparted(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		pod := r.bindUnseen("pod", 2)
		r.admit(pod, all, set(0, 1))
		r.running.Store(pod.UID, true)
		r.followDeparted()
		r.ledger.PodsSynced()
		r.setPod(pod)
		r.wantLingering(0)
		r.wantHeld(pod, set(0, 1))
		if at := r.ledger.Snapshot().Holders[0].GoneBy; !at.IsZero() {
			r.t.Errorf("it departed at %v", at)
		}
	})
}

func TestNoContainersStartDependsOnThePlugin(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		options, err := r.plugin.GetDevicePluginOptions(t.Context(), nil)
		if err != nil || options.GetPreStartRequired() {
			t.Errorf("the options are %v, %v", options, err)
		}
	})
}

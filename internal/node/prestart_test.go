package node

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func (r *rig) preStart(gpus topology.Set) error {
	_, err := r.plugin.PreStartContainer(r.t.Context(), &pluginapi.PreStartContainerRequest{DevicesIds: uuids(gpus)})
	return err
}

// linger keeps the pod's containers running until stop is called.
func (r *rig) linger(pod *corev1.Pod) (stop func()) {
	var stopped atomic.Bool
	go r.ledger.FollowDeparted(r.t.Context(), func() sets.Set[types.UID] {
		if stopped.Load() {
			return nil
		}
		return sets.New(pod.UID)
	})
	return func() { stopped.Store(true) }
}

func TestAContainerWaitsForThoseOfAForceDeletedPod(t *testing.T) {
	restarted := func(r *rig, dir string) *rig {
		if err := r.ledgerFile.Save(r.ledger.Record()); err != nil {
			r.t.Fatal(err)
		}
		next := newRig(r.t, dir)
		next.ledger.PodsSynced()
		return next
	}
	for name, remove := range map[string]func(r *rig, old *corev1.Pod, dir string) *rig{
		"the watch shows the deletion": func(r *rig, old *corev1.Pod, _ string) *rig {
			r.ledger.RemovePod(old)
			return r
		},
		"the kubelet learns of it first": func(r *rig, _ *corev1.Pod, _ string) *rig { return r },
		"the plugin is down meanwhile":   func(r *rig, _ *corev1.Pod, dir string) *rig { return restarted(r, dir) },
		"the plugin restarts afterwards": func(r *rig, old *corev1.Pod, dir string) *rig {
			r.ledger.RemovePod(old)
			return restarted(r, dir)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				r := newRig(t, dir)
				old := r.bind("old", 4)
				r.admit(old, all, set(0, 1, 2, 3))
				r.run(old)
				delete(r.listed, client.ObjectKeyFromObject(old))
				r = remove(r, old, dir)
				stop := r.linger(old)

				r.admit(r.bind("next", 2, promised(0, 1)), all, set(0, 1))
				wantRefusal(t, r.preStart(set(4)), "")
				wantRefusal(t, r.preStart(set(0, 1)), "deleted pod default/old still run")
				time.AfterFunc(3*time.Second, stop)
				defer r.within(4 * time.Second)()
				wantRefusal(t, r.preStart(set(0, 1)), "")
			})
		})
	}
}

func TestNoContainerWaitsForAPodThatHasEnded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := r.bind("old", 4)
		r.admit(old, all, set(0, 1, 2, 3))
		r.linger(old)
		r.fail(old)
		wantRefusal(t, r.preStart(set(0, 1)), "")
	})
}

// The watch's first list can be older than the read by which a pod was admitted.
func TestAPodThatTheWatchShowsLateDoesNotWaitForItself(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		pod := r.bindUnseen("pod", 2)
		r.admit(pod, all, set(0, 1))
		r.linger(pod)
		r.ledger.PodsSynced()
		r.setPod(pod)
		wantRefusal(t, r.preStart(set(0, 1)), "")
		r.wantHeld(pod, set(0, 1))
	})
}

func TestARequirePodStartsNoContainerWhileItsLinksAreDown(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.admit(r.bind("strict", 2, require, promised(0, 1)), all, set(0, 1))
		r.admit(r.bind("easy", 2, prefer, promised(5, 6)), set(5, 6), set(5, 6))
		r.admit(r.bind("plain", 2), splitPair, splitPair)
		r.labelNode("require")

		broken := r.inventoryWith()
		spec := broken.Topology.Spec()
		spec.Links = topology.Matrix(8, func(int, int) topology.Link { return topology.Link{Kind: topology.SYS} })
		spec.Interconnect = ""
		var err error
		if broken.Topology, err = topology.New(spec); err != nil {
			t.Fatal(err)
		}
		if err := r.store.SetInventory(broken); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, r.preStart(set(0, 1)), "NVLinks have failed")
		wantRefusal(t, r.preStart(set(5, 6)), "")
		wantRefusal(t, r.preStart(splitPair), "") // it never had links

		if err := r.store.SetInventory(r.inventoryWith()); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, r.preStart(set(0, 1)), "")
	})
}

package cache_test

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/fixture"
)

func addHolder(report *v1alpha1.GPUTopology, name string, departedAt time.Time, gpus ...int) {
	holder := v1alpha1.Holder{Namespace: "default", Name: name, UID: types.UID(name)}
	holder.DepartedAt = metav1.NewTime(departedAt)
	for _, i := range gpus {
		holder.GPUs = append(holder.GPUs, report.Spec.GPUs[i].UUID)
	}
	report.Status.Holders = append(report.Status.Holders, holder)
}

// deleteHolder has a running pod hold GPUs 0 to 3, and deletes it before the plugin says anything.
func deleteHolder(c fixture.Cluster, report *v1alpha1.GPUTopology, grace int64) {
	old := bound("old", 4, 0, 1, 2, 3)
	old.Status.Phase = corev1.PodRunning
	addHolder(report, "old", time.Time{}, 0, 1, 2, 3)
	c.AddNode(fixture.Node("node"), report)
	c.Add(old)
	fixture.Terminating(old)
	old.DeletionGracePeriodSeconds = &grace
	c.Remove(old)
}

func TestAForceDeletedPodsGPUsAreTakenUntilThePluginLetsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t)
		deleteHolder(c, islands(t), 0)
		wantFree(t, c, "4-7")

		told := islands(t)
		addHolder(told, "old", time.Now(), 0, 1, 2, 3)
		c.AddNode(fixture.Node("node"), told)
		for _, after := range []time.Duration{0, time.Minute} {
			time.Sleep(after)
			s := c.Snapshot()
			n := s.Node("node")
			if len(n.Holders) != 1 || n.Holders[0].Key() != "default/old" || s.TerminatingGPUs(n).String() != "0-3" {
				t.Fatalf("after %v, the holders are %v", after, n.Holders)
			}
		}

		c.AddNode(fixture.Node("node"), islands(t))
		wantFree(t, c, "0-7")
	})
}

func TestNobodyWaitsForAPluginThatKeepsNoGPUsBack(t *testing.T) {
	for name, scene := range map[string]func(*testing.T, fixture.Cluster){
		"a normal deletion": func(t *testing.T, c fixture.Cluster) { deleteHolder(c, islands(t), 30) },
		"it only observes": func(t *testing.T, c fixture.Cluster) {
			report := islands(t)
			report.Status.Phase = v1alpha1.PhaseObserving
			deleteHolder(c, report, 0)
		},
		"it drops the holder at once": func(t *testing.T, c fixture.Cluster) {
			deleteHolder(c, islands(t), 0)
			c.AddNode(fixture.Node("node"), islands(t))
		},
		"it is gone": func(t *testing.T, c fixture.Cluster) {
			deleteHolder(c, islands(t), 0)
			wantFree(t, c, "4-7")
			time.Sleep(10 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := fixture.New(t)
				scene(t, c)
				wantFree(t, c, "0-7")
			})
		})
	}
}

func TestALingeringGPUThatAnotherPodHasGotDoesNotComeFree(t *testing.T) {
	c := fixture.New(t)
	report := islands(t)
	addHolder(report, "old", time.Now(), 0, 1)
	addHolder(report, "bypass", time.Time{}, 1)
	c.AddNode(fixture.Node("node"), report)
	c.Add(bound("bypass", 1))
	s := c.Snapshot()
	if got := s.TerminatingGPUs(s.Node("node")).String(); got != "0" {
		t.Errorf("GPUs %s are about to come free, want 0", got)
	}
}

func TestAReservationLeavesAHolderThatLingersForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t)
		report := islands(t)
		addHolder(report, "old", time.Now(), 0, 1, 2)
		c.AddNode(fixture.Node("node"), report)
		c.Add(fixture.On("456", fixture.StartedAgo(time.Hour)), fixture.Pod("low", 8, fixture.Priority(-1)))
		if c.Schedule(t, fixture.Pod("waiter", 4)) {
			t.Fatal("the waiter was bound")
		}
		wantReserved := func(want string) {
			t.Helper()
			c.Plan()
			reservations := c.Snapshot().Node("node").Reservations
			if len(reservations) == 0 || reservations[0].GPUs.String() != want {
				t.Errorf("the reservations are %v, want GPUs %s", reservations, want)
			}
		}
		wantReserved("0-3")
		time.Sleep(3 * time.Minute)
		wantReserved("4-7")
	})
}

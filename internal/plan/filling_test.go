package plan_test

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestWhereADrainAims(t *testing.T) {
	stuck := func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-time.Hour))) }
	ending := func(pod *corev1.Pod) { pod.DeletionTimestamp, pod.Spec.Priority = new(metav1.Now()), new(int32(1)) }
	hours := func(n time.Duration) lab.PodOption {
		return func(p *corev1.Pod) { fixture.StartedAgo(n * time.Hour)(p) }
	}
	for name, holders := range map[string]func() pods{
		"the fewest pods":    func() pods { return pods{on("0", hours(0)), on("1", hours(0)), on("4", hours(0))} },
		"the youngest":       func() pods { return pods{on("0", hours(9)), on("45", hours(1))} },
		"a terminating one":  func() pods { return pods{on("0", hours(0)), on("456", ending)} },
		"no Deployment's":    func() pods { return pods{on("0", hours(0), service), on("456", hours(1))} },
		"none that is stuck": func() pods { return pods{on("0", hours(0), stuck), on("456", hours(1))} },
	} {
		synctest.Test(t, func(t *testing.T) {
			t.Log(name)
			c := fixture.New(t, "node")
			c.Add(holders()...)
			c.Wait(fixture.Pod("pod", 4, fixture.Priority(1)))
			c.WantQueue(t, "pod drain node 4-7")
		})
	}
}

func TestASetThatVictimsLeaveIsKeptFromEqualsWithoutANomination(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0", fixture.StartedAgo(0)), on("4", fixture.Terminating))
		c.Wait(fixture.Pod("pod", 4, fixture.Priority(1)))
		c.WantQueue(t, "pod drain node 4-7 against equals")
	})
}

func TestADrainStaysUnlessAnotherSetIsClearlyNearer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := fixture.Config
		config.HoldLimit = 100 // so that it does not lapse
		c := fixture.Cluster{Cache: cache.New(config)}
		c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "two-islands"))
		c.Add(on("01", fixture.StartedAgo(time.Hour)), on("456", fixture.StartedAgo(2*time.Hour)))
		c.Wait(fixture.Pod("pod", 4, fixture.Priority(1), ownMaxWait))
		c.WantQueue(t, "pod drain node 0-3")

		c.Remove(on("456"))
		c.Add(on("45", fixture.StartedAgo(0)))
		c.WantQueue(t, "pod drain node 0-3")
		c.Remove(on("45"))
		c.Add(on("4", fixture.StartedAgo(0)))
		c.WantQueue(t, "pod drain node 4-7")

		// This one's holder does not end.
		time.Sleep(time.Hour)
		c.Remove(on("01"))
		c.Add(on("012", fixture.StartedAgo(0)))
		c.WantQueue(t, "pod drain node 0-3 against equals")
	})
}

func TestAgainstEqualsOnlyAPodThatLacksLinksHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("012", fixture.StartedAgo(0)), on("4", fixture.StartedAgo(0)), on("56", fixture.StartedAgo(0)))
		c.Wait(fixture.Pod("any", 4, lab.WithPolicy(names.Prefer), lab.On("node")), fixture.Pod("pod", 4))
		time.Sleep(9 * time.Minute)
		c.AddNode(fixture.Node("pcie"), fixture.Topology(t, "pcie", "pcie"))
		c.WantQueue(t, "any; pod")
		time.Sleep(time.Minute)
		c.WantQueue(t, "any; pod drain node 0-3 against equals")

		// Once it holds, it goes on, although it no longer fits by count. Another does not begin to.
		c.Add(fixture.Holder("fills", "pcie", []int{0, 1, 2, 3, 4}))
		c.WantQueue(t, "any; pod drain node 0-3 against equals")
		c.Remove(fixture.Pod("pod", 4))
		c.Add(fixture.Pod("next", 4, fixture.WaitingSince(time.Now().Add(-time.Hour))))
		c.WantQueue(t, "next; any")
	})
}

func TestFurtherDrainsStayWithinTheLimit(t *testing.T) {
	for want, settings := range map[string]func(*snapshot.Settings){
		"a drain node 0-3; b":                func(*snapshot.Settings) {},
		"a drain node 0-3; b drain node 4-7": func(s *snapshot.Settings) { s.HoldLimit = 40 },
		"a; b":                               func(s *snapshot.Settings) { s.HoldAfter.Off = true },
	} {
		synctest.Test(t, func(t *testing.T) {
			config := fixture.Config
			settings(&config.Settings)
			c := fixture.Cluster{Cache: cache.New(config)}
			c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "two-islands"))
			c.Add(on("0", fixture.StartedAgo(0)), on("4", fixture.StartedAgo(0)))
			c.Wait(fixture.Pod("a", 4, fixture.Priority(1)), fixture.Pod("b", 4, fixture.Priority(1)))
			c.WantQueue(t, want)
		})
	}
}

func TestADrainAgainstLowerPrioritiesEndsWithThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, low := fixture.New(t, "node"), on("1", fixture.StartedAgo(0), fixture.Priority(-1))
		c.Add(on("0", fixture.StartedAgo(0)), on("4567", service), low)
		c.Wait(fixture.Pod("pod", 4))
		c.Remove(low)
		c.WantQueue(t, "pod drain node 0-3")
		time.Sleep(2 * time.Minute)
		c.Plan()
		c.WantQueue(t, "pod")
		c.Add(low)
		c.WantQueue(t, "pod drain node 0-3")
	})
}

func TestADrainAgainstLowerPrioritiesStarvesNoEqual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0", fixture.StartedAgo(0)), on("4", fixture.StartedAgo(time.Hour), fixture.Priority(-1)))
		c.Wait(fixture.Pod("eight", 8), fixture.Pod("four", 4))
		c.WantQueue(t, "eight drain node 0-7; four")
		time.Sleep(10 * time.Minute)
		c.WantQueue(t, "eight drain node 0-7; four drain node 0-3 against equals")
		s := c.Snapshot()
		if holds := s.Node("node").DisjointReservations(); holds[0].GPUs != 0xf0 || holds[1].GPUs != 0x0f {
			t.Errorf("got %+v", holds)
		}
	})
}

func TestADrainOutlastsAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node", "other")
		c.Add(on("0", fixture.StartedAgo(0)), on("4567", service))
		c.Add(fixture.Holder("whole", "other", []int{0, 1, 2, 3, 4, 5, 6, 7}, fixture.StartedAgo(0)))
		c.Wait(fixture.Pod("pod", 4, fixture.Priority(1)))
		c.WantQueue(t, "pod drain node 0-3")

		cordoned, stopping := fixture.Node("node"), fixture.Topology(t, "node", "two-islands")
		cordoned.Spec.Taints = []corev1.Taint{
			{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.Now())},
		}
		stopping.Status.Phase = v1alpha1.PhaseStopping
		c.AddNode(cordoned, stopping)
		c.WantQueue(t, "pod drain node 0-3")
		time.Sleep(5 * time.Minute)
		c.WantQueue(t, "pod drain other 0-3")
	})
}

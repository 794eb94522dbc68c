package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// mixedGang returns members of these sizes.
func mixedGang(sizes []int, options ...lab.PodOption) (members pods) {
	options = append(options, lab.InGang("g", len(sizes)))
	for i, gpus := range sizes {
		members = append(members, fixture.Pod(fmt.Sprint("g", i), gpus, options...))
	}
	return members
}

func TestASmallMemberGetsTheOnlyNodeThatItCanUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := mixedGang([]int{1, 8}, lab.WithPolicy(names.Prefer))
		lab.On("a")(members[0])
		schedule(t, fixture.New(t, "a", "b"), members, "a 0, b 0-7")
	})
}

func TestMembersAreMovedForTheSakeOfLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Only 6 + 5 + 5 CPUs on one node, and 8 + 4 + 4 on the other, will do.
		members := mixedGang([]int{1, 1, 1, 1, 1, 1})
		for i, cpus := range []int64{4, 5, 4, 6, 5, 8} {
			lab.WithCPUs(cpus)(members[i])
		}
		c := fixture.New(t, "a", "b")
		c.Wait(members...)
		for _, w := range c.Plan().Queue {
			if !w.Reservation.Ready {
				t.Errorf("%s has no set: %+v", w.Pending.Name, *w.Gang)
			}
		}
	})
}

func TestNoMemberStartsUntilTheVictimsOfAllHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a", "b")
		victim := at("a0", fixture.StartedAgo(0))
		c.Add(victim, at("b0", fixture.Priority(10)))
		members := mixedGang([]int{2, 8}, fixture.Priority(10))
		c.Wait(fixture.Pod("older", 8, fixture.Priority(10), neverPreempts, lab.WithClaim("absent"), lab.On("b")))
		schedule(t, c, members, "waits, waits")
		d := c.Plan().Disruption
		if d == nil || d.For.Name != "g1" || fixture.NamesOf(d.Victims) != "a0" {
			t.Fatalf("the disruption is %+v", d)
		}
		c.Update(d.For.ID, func(p *snapshot.Pending) { p.VictimsFor = d.VictimsFor() })
		fixture.Terminating(victim)
		c.Add(victim)
		schedule(t, c, members, "waits, waits")

		// The gang goes ahead of an equal that is older, or the victim would have gone in vain.
		since := fixture.WaitingSince(time.Now().Add(-time.Hour))
		c.Add(fixture.Pod("oldest", 4, fixture.Priority(10), since, lab.On("a")))
		c.Remove(victim)
		schedule(t, c, members, "b 1,2, a 0-7")
	})
}

func TestAGangOnAFullClusterHasVictimsWithoutAFurtherAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0123"), on("4567"))
		c.Wait(gang(2, fixture.Priority(10))...)
		time.Sleep(time.Second)
		if d := c.Plan().Disruption; d == nil || len(d.Victims) != 1 {
			t.Errorf("the disruption is %+v", d)
		}
	})
}

func TestAGangPreemptsPodsThatOnlyKubeSchedulerMayRemove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		marked := lab.Annotated(names.SafeToEvictAnnotation, "false")
		c.Add(on("0123", marked), on("4567", marked))
		members := gang(2, fixture.Priority(10))
		schedule(t, c, members, "waits, waits")
		if got := victimsOf(t, c, members[0]); got != "preempts [0123]" {
			t.Errorf("the first member %s", got)
		}
	})
}

func TestAnOlderWaiterTakesNoSetOfAGangThatIsBeingBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		members := gang(2)
		c.Schedule(t, members[0])
		c.Schedule(t, members[1])
		c.Plan()
		c.Add(fixture.Pod("older", 4, fixture.WaitingSince(time.Now().Add(-time.Minute))))
		c.WantQueue(t, "g0 turn node 0-3; g1 turn node 4-7; older")
	})
}

func TestWorkersWaitForAMemberWithoutGPUs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		members := gang(3)[1:]
		head := fixture.Pod("head", 0, lab.InGang("g", 3), lab.WithCPUs(1))
		c.Add(head)
		schedule(t, c, members, "waits, waits")
		c.WantQueue(t, "g1; g2")
		if told := c.Plan().Reports()["g1"].Text; !strings.Contains(told, "asks for no GPUs has no node") {
			t.Errorf("a worker is told %q", told)
		}
		lab.BoundTo("node")(head)
		c.Add(head)
		schedule(t, c, members, "node 0-3, node 4-7")
	})
}

// inLeafOf requires the leaf of an app's pods.
func inLeafOf(app string) lab.PodOption {
	return func(pod *corev1.Pod) {
		term := corev1.PodAffinityTerm{
			TopologyKey: "leaf", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
		}}
	}
}

func TestAGangWithAnAffinityToItselfStartsWhereAllFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a1", "b1", "b2")
		c.Add(fixture.Holder("fuller", "a1", []int{0, 1, 2, 3}))
		schedule(t, c, gang(3, fixture.App("g"), inLeafOf("g")), "b1 0-3, b1 4-7, b2 0-3")
	})
}

func TestAnInferredGangThatCannotFitBesideItsServiceIsPlacedPodByPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a1", "b1", "b2")
		c.Add(fixture.Pod("cache", 0, lab.BoundTo("a1"), fixture.App("cache"), service))
		schedule(t, c, job(c, 3, 3, inLeafOf("cache")), "a1 0-3, a1 4-7, waits")
	})
}

func TestAGangWhoseVictimsNobodyTakesGivesItsSetsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0", fixture.StartedAgo(0)), on("4", fixture.StartedAgo(0)))
		// kube-scheduler never asks about a pod whose claim is missing.
		required := lab.WithPolicy(names.Require)
		c.Wait(gang(2, fixture.Priority(10), required, lab.WithClaim("absent"), lab.WithCPUs(1))...)
		c.Add(fixture.Pod("cpus", 0, lab.BoundTo("node"), lab.WithCPUs(16)))
		for _, want := range []bool{true, false} {
			p := c.Plan()
			if reserved := p.Queue[0].Reservation.Exists(); reserved != want || p.Disruption != nil {
				t.Errorf("it is %v that a set is reserved, and the disruption is %+v", reserved, p.Disruption)
			}
			time.Sleep(6 * time.Minute)
		}
	})
}

func TestWorkersThatNeedTheirLeaderStartWhereAllFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := gang(3)
		fixture.App("leader")(members[0])
		inLeafOf("leader")(members[1])
		inLeafOf("leader")(members[2])
		schedule(t, fixture.New(t, "a1", "b1", "b2"), members, "b1 0-3, b1 4-7, b2 0-3")
	})
}

func TestAMemberThatHasNotBeenTriedCountsWithItsOwnSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a", "b")
		c.Add(at("a0"), at("b0"))
		members := mixedGang([]int{2, 8})
		c.Add(members[1])
		schedule(t, c, members[:1], "waits")
	})
}

func TestAFullQuotaMakesAGangNoSmaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a", "b")
		c.Add(at("a01234567"))
		c.SetQuota(gpuQuota("4", "4"))
		schedule(t, c, gang(4)[:1], "waits")
	})
}

func TestAHeadIsAwaitedUnlessItNeedsTheWorkers(t *testing.T) {
	for needed, want := range map[string]string{"cache": "waits, waits", "worker": "node 0-3, node 4-7"} {
		synctest.Test(t, func(t *testing.T) {
			c := fixture.New(t, "node")
			c.Add(fixture.Pod("head", 0, lab.InGang("g", 3), inLeafOf(needed)))
			schedule(t, c, gang(3, fixture.App("worker"))[1:], want)
		})
	}
}

func TestAGangWaitsWhileKubeSchedulerCountsANomineeBesideItsVictim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		victim := on("0123", fixture.Terminating)
		nominee := fixture.Pod("nominee", 6, fixture.Priority(10))
		nominee.Status.NominatedNodeName = "node"
		c.Add(victim)
		c.Wait(nominee)
		members := mixedGang([]int{1, 1}, fixture.Priority(10))
		schedule(t, c, members, "waits, waits")
		c.Remove(victim)
		schedule(t, c, members, "node 6, node 7")
	})
}

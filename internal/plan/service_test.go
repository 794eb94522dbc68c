package plan_test

import (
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

func leavesWithin(grace time.Duration) lab.PodOption {
	return func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(grace))) }
}

func preempted(pod *corev1.Pod) {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
	})
}

func cordoned(name string) *corev1.Node {
	node := fixture.Node(name)
	node.Spec.Unschedulable = true
	node.Spec.Taints = []corev1.Taint{
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.Now())},
	}
	return node
}

func TestWhoGetsTheSetOfAServicePodThatLeaves(t *testing.T) {
	for name, test := range map[string]struct {
		old, waiter options
		want        string
	}{
		"its replacement":           {options{service}, nil, "job; new turn node 0-3"},
		"not a lower priority":      {options{service}, options{fixture.Priority(-1)}, "new turn node 0-3; job"},
		"a higher priority":         {options{service}, options{fixture.Priority(1)}, "job turn node 0-3; new"},
		"not after a preemption":    {options{service, preempted}, nil, "job turn node 0-3; new"},
		"not another's replacement": {options{other}, nil, "job; new"},
		"not after a pod that ends": {options{ofJob}, nil, "job turn node 0-3; new"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := fixture.New(t, "node")
				old := on("0123")
				for _, option := range test.old {
					option(old)
				}
				c.Add(old, on("4567", other))
				c.Wait(fixture.Pod("job", 4, test.waiter...), fixture.Pod("new", 4, service))
				c.Remove(old)
				c.WantQueue(t, test.want)
			})
		})
	}
}

func TestASetIsKeptForFiveSecondsOrUntilTheReplacementHasHadItsTurn(t *testing.T) {
	for replaced, kept := range map[bool]time.Duration{false: 5 * time.Second, true: 16 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			c := fixture.New(t, "node")
			old := on("0123", service, leavesWithin(time.Hour))
			c.Add(old, on("4567"))
			c.Wait(fixture.Pod("job", 4))
			replacement := fixture.Pod("new", 4, service)
			if replaced {
				c.Wait(replacement)
			}
			time.Sleep(time.Minute)
			c.Remove(old)
			gone := time.Now()
			for !c.Plan().Queue[0].Reservation.Ready && time.Since(gone) < time.Minute {
				if c.Ask(fixture.Pod("newcomer", 1), "node")[0].Fits() {
					t.Fatalf("after %s, a newcomer may break the set", time.Since(gone))
				}
				time.Sleep(time.Second)
				if replaced {
					c.Ask(replacement) // kube-scheduler's own filters leave it no node
				}
			}
			if time.Since(gone) != kept {
				t.Errorf("the set was kept for %s, want %s", time.Since(gone), kept)
			}
		})
	}
}

func TestOneReplacementWaitsForEachPredecessorWithinItsGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		c.Add(on("0123", service, leavesWithin(10*time.Minute)), on("4567", other))
		c.Wait(fixture.Pod("job", 4, lab.WithPolicy(names.Require)))
		c.Wait(fixture.Pod("first", 4, service), fixture.Pod("second", 4, service))
		time.Sleep(3 * time.Second)
		c.WantQueue(t, "job; first drain node 0-3 against equals; second turn pcie 0-3")
		c.Remove(fixture.Pod("second", 4))
		time.Sleep(10 * time.Minute)
		wantFallbacks(t, c, "")
		time.Sleep(2 * time.Second)
		wantFallbacks(t, c, "first service")
	})
}

func TestAReplacementDoesNotWaitForAPredecessorOnADrainedNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		c.AddNode(cordoned("node"), nil)
		c.Add(on("0123", service, leavesWithin(10*time.Minute)))
		c.Wait(fixture.Pod("pod", 4, service))
		wantFallbackAfter(t, c, 3*time.Second, snapshot.FallbackRules)
	})
}

func TestAServicePodSparesIslands(t *testing.T) {
	spreads := lab.Annotated(names.PackingAnnotation, "false")
	prefers := lab.WithPolicy(names.Prefer)
	for name, test := range map[string]struct {
		holders pods
		gpus    int
		pod     options
		want    string
	}{
		"one GPU takes the PCIe node": {pods{on("0")}, 1, options{other}, "pcie 0"},
		"unless it ends":              {pods{on("0")}, 1, nil, "node 1"},
		"or has a wish of its own":    {pods{on("0")}, 1, options{other, spreads}, "node 1"},
		"a split one takes it too":    {pods{on("0"), on("45")}, 4, options{other, prefers}, "pcie 0-3"},
		"a linked one does not":       {nil, 2, options{other}, "node 0,1"},
		"it joins another service": {
			pods{on("012"), on("4", service)}, 1, options{other, lab.On("node")}, "node 5",
		},
		"a linked one joins one as well": {pods{on("01"), on("4", service)}, 2, options{other}, "node 5,6"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := mixed(t, nil)
				c.Add(test.holders...)
				schedule(t, c, pods{fixture.Pod("pod", test.gpus, test.pod...)}, test.want)
			})
		})
	}
}

func TestAServicePodThatFallsBackTouchesTheFewestIslands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t)
		c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "bridged-pairs"))
		c.Add(on("4", service), on("6", service))
		schedule(t, c, pods{fixture.Pod("pod", 4, other)}, "node 2,3,5,7")
	})
}

func TestAnInferredGangThatServicesLeaveNoRoomForIsPlacedPodByPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0123"))
		schedule(t, c, job(c, 2, 2), "waits, waits")

		c = fixture.New(t, "node")
		c.Add(on("0123", service))
		schedule(t, c, job(c, 2, 2), "node 4-7, waits")

		c = fixture.New(t, "node")
		c.Add(on("0123", service))
		schedule(t, c, gang(2), "waits, waits")
	})
}

func TestAReplacementTakesNoVictimWhileItsPredecessorLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		high := fixture.Priority(10)
		c.Add(at("node0123", service, high, leavesWithin(time.Minute)), at("node4567"), at("pcie01234567"))
		pod := fixture.Pod("new", 4, service, high, lab.Apart("web"))
		if got := victimsOf(t, c, pod); got != "waits" {
			t.Errorf("it %s", got)
		}
	})
}

func TestAReplacementOfAWholeNodeWaitsForItsPredecessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		c.AddNode(fixture.Node("switch"), fixture.Topology(t, "switch", "hgx-h100"))
		old := at("switch01234567", service, leavesWithin(time.Minute))
		replacement := pods{fixture.Pod("new", 8, service)}
		c.Add(old)
		schedule(t, c, replacement, "waits")
		c.Remove(old)
		schedule(t, c, replacement, "switch 0-7")
	})
}

func TestAGangWaitsForItsPredecessorsAndTakesNoVictim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		high := fixture.Priority(10)
		leaving := options{service, high, leavesWithin(time.Minute)}
		old := pods{at("node0123", leaving...), at("node4567", leaving...)}
		members := gang(2, service, high)
		c.Add(append(old, at("pcie0123"))...)
		schedule(t, c, members, "waits, waits")
		c.Remove(old...)
		schedule(t, c, members, "node 0-3, node 4-7")
	})
}

func TestAServicePodThatFallsBackTakesANodeWithoutNVLinkBeforeARing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withPCIe(t)
		c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "dgx1-v100"))
		c.Add(on("2367", other))
		schedule(t, c, pods{fixture.Pod("replica", 4, service)}, "pcie 0-3")
	})
}

func TestNothingIsKeptWhileAPreemptedPodTerminates(t *testing.T) {
	for isVictim, want := range map[bool]int{false: 1, true: 0} {
		c := fixture.New(t, "node")
		old := on("0123", service, leavesWithin(time.Minute))
		if isVictim {
			preempted(old)
		}
		c.Add(old)
		if got := c.Snapshot().Node("node").Reservations; len(got) != want {
			t.Errorf("it is %v that the pod was preempted, and the reservations are %+v", isVictim, got)
		}
	}
}

func TestAGangKeepsTheSetOfAPredecessorThatHasGoneUntilTheLastHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		quick := on("0123", service, leavesWithin(time.Minute))
		slow := on("4567", service, leavesWithin(time.Minute))
		c.Add(quick, slow)
		c.Wait(fixture.Pod("job", 4))
		members := gang(2, service)
		c.Wait(members...)
		c.Remove(quick)
		for range 30 {
			if c.Plan().Queue[0].Reservation.Ready {
				t.Fatal("the job takes the set")
			}
			time.Sleep(time.Second)
		}
		c.Remove(slow)
		schedule(t, c, members, "node 4-7, node 0-3")
	})
}

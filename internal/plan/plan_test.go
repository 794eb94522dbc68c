package plan_test

import (
	"cmp"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

type pods = []*corev1.Pod

var on, at = fixture.On, fixture.At

func urgent(name string, priority int32, options ...lab.PodOption) *corev1.Pod {
	return fixture.Pod(name, 4, append(options, lab.WithPolicy(names.Require), fixture.Priority(priority))...)
}

func TestAPodIsWokenWhenANodeThatRefusedItFits(t *testing.T) {
	c, pod, blocker := fixture.New(t, "node", "unasked"), fixture.Pod("pod", 4, lab.On("node")), on("04")
	c.Add(blocker, pod)
	c.Ask(pod, "node")
	if wake := c.Requeues().Pods; len(wake) > 0 {
		t.Errorf("nothing has changed, and it wakes %v", wake)
	}
	if c.Remove(blocker); c.Requeues().Pods["pod"].After == nil {
		t.Error("the pod is not woken")
	}
}

func TestAPodThatAnEarlierExtenderRefusedIsWoken(t *testing.T) {
	for message, want := range map[string]int{names.MessagePrefix + "waiting": 1, "Insufficient cpu": 0} {
		c, pod := fixture.New(t, "node"), fixture.Pod("pod", 4)
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: message},
		}
		if c.Add(pod); len(c.Requeues().Pods) != want {
			t.Errorf("after %q, it does not wake %d pods", message, want)
		}
	}
}

func TestAnEvictionNeedsAFreshRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, pod := fixture.New(t, "node"), urgent("pod", 10)
		c.Add(on("0"), on("4"), on("5"), pod)
		c.Ask(pod, "node")
		for _, step := range []struct {
			after   time.Duration
			victims string
			wakes   int
		}{{0, "", 0}, {time.Second, "0", 0}, {4 * time.Second, "", 1}} {
			time.Sleep(step.after)
			p := plan.Make(c.Snapshot())
			victims := cmp.Or(p.Disruption, &disruption.Disruption{}).Victims
			if fixture.NamesOf(victims) != step.victims || len(c.Requeues().Pods) != step.wakes {
				t.Errorf("%+v: got %+v", step, p)
			}
		}
	})
}

func TestTheMoreUrgentPodEvictsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		c.Add(on("0"), on("4"))
		for _, pod := range (pods{urgent("a", 10), urgent("b", 20), urgent("c", 15)}) {
			c.Add(pod)
			c.Ask(pod, "node")
		}
		time.Sleep(time.Second)
		if eviction := plan.Make(c.Snapshot()).Disruption; eviction.For.Name != "b" {
			t.Errorf("got %+v", eviction)
		}
	})
}

func TestHowANominationEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, victim, pod := fixture.New(t, "node"), on("0", fixture.Terminating), urgent("pod", 10)
		fixture.Nominated("node")(pod)
		c.Add(victim, on("4"), pod)
		want := func(when string, renew, withdraw int) {
			t.Helper()
			got := map[bool]int{}
			for _, next := range plan.Make(c.Snapshot()).Nominations {
				got[next.Ours()]++
			}
			if got[true] != renew || got[false] != withdraw {
				t.Errorf("%s: it renews %d and withdraws %d", when, got[true], got[false])
			}
		}
		time.Sleep(20 * time.Second)
		want("while the victim ends", 1, 0)
		c.Remove(victim)
		want("once the set is free", 0, 0)
		c.Add(on("1"))
		want("once another has taken it", 0, 1)
		c.Remove(on("1"))
		time.Sleep(11 * time.Second)
		want("if the pod does not come", 0, 1)
	})
}

func TestAnEvictionIsCheckedAgainstLaterBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, pod, web := fixture.New(t, "node"), urgent("pod", 10), fixture.App("web")
		c.SetBudget(fixture.Budget("web", 2))
		c.Add(on("0", web), on("1", web), on("4", fixture.Priority(10)), pod)
		c.Ask(pod, "node")
		time.Sleep(time.Second)
		eviction := plan.Make(c.Snapshot()).Disruption
		for allowed, want := range map[int32]bool{2: true, 1: false} {
			if c.SetBudget(fixture.Budget("web", allowed)); eviction.StillValid(c.Snapshot(), 0) != want {
				t.Errorf("with %d allowed, it does not say %v", allowed, want)
			}
		}
	})
}

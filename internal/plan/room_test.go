package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func reservedGPUs(c fixture.Cluster) (gpus int) {
	c.Plan()
	for _, n := range c.Snapshot().Nodes {
		gpus += (n.Free &^ n.Unreserved()).Len()
	}
	return gpus
}

func TestEditingARunningPodMakesNoGang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node", "other")
		running := on("0", fixture.StartedAgo(0))
		c.Add(running)
		lab.InGang("g", 16)(running)
		c.Add(running)
		if reserved := reservedGPUs(c); reserved != 0 {
			t.Errorf("%d GPUs are reserved", reserved)
		}

		// Nor does it make a later pod the member of a gang that has started.
		c.Add(on("1234567"), at("other01234567"))
		lab.InGang("g", 2)(running)
		c.Add(running)
		c.Wait(fixture.Pod("older", 1), fixture.Pod("member", 1, lab.InGang("g", 2)))
		c.WantQueue(t, "older; member")
	})
}

func TestANewExtenderSeesThatARunningPodWasEdited(t *testing.T) {
	for edited, want := range map[time.Duration]int{0: 15, time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			running := on("0", fixture.StartedAgo(0), lab.InGang("g", 16))
			running.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
			}
			time.Sleep(edited)
			fields := fmt.Sprintf(`{"f:metadata":{"f:labels":{"f:%s":{}}}}`, names.GroupLabel)
			running.ManagedFields = []metav1.ManagedFieldsEntry{
				{Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(fields)},
			}
			c := fixture.New(t, "node", "other")
			c.Add(running)
			if reserved := reservedGPUs(c); reserved != want {
				t.Errorf("with a label written %s after the bind, %d GPUs are reserved", edited, reserved)
			}
		})
	}
}

func TestARunningPodStaysInItsReplicatedJobWhenItsJobSetIsDivided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node")
		running := on("0", fixture.StartedAgo(0))
		running.Labels = map[string]string{names.JobSetLabel: "set", names.ReplicatedJobLabel: "workers"}
		running.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "batch/v1", Kind: "Job", Name: "workers", Controller: new(true)},
		}
		c.Add(running)
		running.Annotations[names.GangPerAnnotation] = names.PerReplicatedJob
		c.Add(running)
		part := c.Snapshot().Gangs[gpupod.Read(running).Gang.ID]
		if part == nil || len(part.Placed) != 1 {
			t.Errorf("the gang of the replicated job is %+v", part)
		}
	})
}

func TestAGangThatHasStartedDoesNotGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "node", "other", "third")
		members := gang(2)
		schedule(t, c, members, "node 0-3, node 4-7")
		lab.InGang("g", 6)(members[0])
		c.Add(members[0])
		schedule(t, c, pods{fixture.Pod("g2", 4, lab.InGang("g", 6))}, "other 0-3")
		if reserved := reservedGPUs(c); reserved != 0 {
			t.Errorf("%d GPUs are reserved", reserved)
		}
	})
}

func TestRoomIsGivenOnceUnlessTheGangHasBeenWhole(t *testing.T) {
	for first, want := range map[int]int{1: 0, 2: 4} {
		synctest.Test(t, func(t *testing.T) {
			c := fixture.New(t, "node")
			members := gang(2)[:first]
			schedule(t, c, members, strings.Join([]string{"node 0-3", "node 4-7"}[:first], ", "))
			time.Sleep(10 * time.Minute)
			c.Remove(members...)
			c.Plan()
			schedule(t, c, pods{fixture.Pod("again", 4, lab.InGang("g", 2))}, "node 0-3")
			if reserved := reservedGPUs(c); reserved != want {
				t.Errorf("after %d of 2 members had come, %d GPUs are reserved", first, reserved)
			}
		})
	}
}

func TestRoomStaysWithinTheQuota(t *testing.T) {
	const gpus = "requests." + names.GPUResource
	onlyUrgent := &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
		ScopeName: corev1.ResourceQuotaScopePriorityClass,
		Operator:  corev1.ScopeSelectorOpIn, Values: []string{"urgent"},
	}}}
	for name, test := range map[string]struct {
		namespace  string
		resource   corev1.ResourceName
		hard, used string
		scopes     *corev1.ScopeSelector
		want       int
	}{
		"GPUs":              {"default", gpus, "21", "8", nil, 12},
		"pods":              {"default", corev1.ResourcePods, "3", "2", nil, 4},
		"CPUs":              {"default", corev1.ResourceRequestsCPU, "4500m", "2", nil, 8},
		"overdrawn":         {"default", gpus, "4", "8", nil, 0},
		"another namespace": {"other", gpus, "8", "8", nil, 24},
		"another scope":     {"default", gpus, "8", "8", onlyUrgent, 24},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := fixture.New(t, "a", "b", "c", "d")
				quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace, Name: "quota"}}
				quota.Spec.Hard = corev1.ResourceList{test.resource: resource.MustParse(test.hard)}
				quota.Spec.ScopeSelector = test.scopes
				quota.Status.Used = corev1.ResourceList{test.resource: resource.MustParse(test.used)}
				c.SetQuota(quota)
				for _, group := range []string{"a", "b"} {
					c.Add(at(group+"0123", fixture.StartedAgo(0), lab.InGang(group, 4), lab.WithCPUs(1)))
				}
				if reserved := reservedGPUs(c); reserved != test.want {
					t.Errorf("%d GPUs are reserved for the two gangs, want %d", reserved, test.want)
				}
			})
		})
	}
}

func TestRoomIsHeldForAMemberToComeForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, other := fixture.New(t, "node"), []*corev1.Pod{fixture.Pod("other", 4)}
		schedule(t, c, gang(2)[:1], "node 0-3")
		time.Sleep(9 * time.Minute)
		schedule(t, c, other, "waits")
		time.Sleep(time.Minute)
		schedule(t, c, other, "node 4-7")
	})
}

func TestNothingDrainsForAMemberToCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, pods := fixture.New(t, "node"), gang(2, fixture.Priority(1), neverPreempts)
		c.Add(on("0"), on("4"))
		c.Wait(pods[0])
		c.WantQueue(t, "g0")
		c.Wait(pods[1])
		c.WantQueue(t, "g0 drain node 0-3; g1 drain node 4-7")
	})
}

func TestAMemberThatIsDeletedWhileTheGangBindsLeavesNothingHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, pods := fixture.New(t, "node"), gang(2)
		c.Schedule(t, pods[0])
		c.Schedule(t, pods[1])
		c.Plan()
		if !c.Schedule(t, pods[0]) {
			t.Fatal("the gang does not start")
		}
		c.Remove(pods[1])
		schedule(t, c, []*corev1.Pod{fixture.Pod("other", 4)}, "node 4-7")
	})
}

func TestTheNextExtenderFindsTheRoomOfAnInferredGang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, member := fixture.New(t, "node"), job(fixture.New(t), 1, 2)[0]
		lab.Holding("node", 0, 1, 2, 3)(member)
		fixture.StartedAgo(0)(member)
		fixture.Recorded(`{"gangSize": 2}`)(member)
		c.Add(member)
		c.Plan()
		schedule(t, c, []*corev1.Pod{fixture.Pod("other", 4)}, "waits")
	})
}

func gpuQuota(hard, used string) *corev1.ResourceQuota {
	const gpus = "requests." + names.GPUResource
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gpus"}}
	quota.Spec.Hard = corev1.ResourceList{gpus: resource.MustParse(hard)}
	quota.Status.Used = corev1.ResourceList{gpus: resource.MustParse(used)}
	return quota
}

func TestAGangThatIsNotOursOrCannotFitGetsNoRoom(t *testing.T) {
	for name, test := range map[string]struct {
		size      int
		scheduler string
		want      int
	}{
		"ours":              {3, names.Project, 2},
		"too large":         {200, names.Project, 0},
		"another scheduler": {3, "volcano", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := fixture.New(t, "node")
			c.Add(on("0", fixture.StartedAgo(0), lab.InGang("g", test.size), lab.Through(test.scheduler)))
			if reserved := reservedGPUs(c); reserved != test.want {
				t.Errorf("%s: %d GPUs are reserved, want %d", name, reserved, test.want)
			}
		})
	}
}

func TestAGangOfSmallPodsBuysALargeOneNoPlace(t *testing.T) {
	for gpus, want := range map[int]string{1: "late", 8: "older"} {
		synctest.Test(t, func(t *testing.T) {
			c := fixture.New(t, "node")
			members := mixedGang([]int{1, 1})
			schedule(t, c, members, "node 0, node 1")
			c.Remove(members[1])
			c.Wait(fixture.Pod("older", 8))
			time.Sleep(time.Minute)
			c.Wait(fixture.Pod("late", gpus, lab.InGang("g", 2), fixture.StartedAgo(0)))
			if first := c.Plan().Queue[0].Pending.Name; first != want {
				t.Errorf("beside a late member of %d GPUs, %s is first", gpus, first)
			}
		})
	}
}

package disruption_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

type pods = []*corev1.Pod

var on, at = fixture.On, fixture.At

func TestWhoIsInTheWay(t *testing.T) {
	for name, test := range map[string]struct {
		preset  string
		gpus    int
		policy  names.Policy
		holders pods
		want    string
	}{
		"one large pod, not two small": {"two-islands", 4, names.Auto, pods{on("0"), on("1"), on("456")}, "456"},
		"any GPUs do for prefer":       {"pcie", 4, names.Prefer, pods{on("0"), on("12"), on("345")}, "345"},
		"a pair across the quads": {
			"dgx1-v100", 2, names.Auto, pods{on("012"), on("3"), on("4"), on("5"), on("6")}, "012",
		},
		"a pod in both islands": {"two-islands", 4, names.Auto, pods{on("04"), on("1"), on("5"), on("6")}, "04 1"},
		"whatever its priority": {
			"two-islands", 4, names.Auto, pods{on("0", fixture.Priority(9)), on("4"), on("5")}, "0",
		},
		"it fits now":   {"two-islands", 4, names.Auto, pods{on("0")}, ""},
		"it never fits": {"pcie", 4, names.Require, pods{on("0")}, ""},
	} {
		c := fixture.New(t)
		c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", test.preset))
		c.Add(test.holders...)
		cycle := c.Cycle(fixture.Pod("pod", test.gpus, lab.WithPolicy(test.policy)))
		if got, _ := disruption.InTheWay(cycle, cycle.Snapshot.Node("node")); fixture.NamesOf(got) != test.want {
			t.Errorf("%s: got %q, want %q", name, fixture.NamesOf(got), test.want)
		}
	}
}

func TestWhomPreemptionTakes(t *testing.T) {
	priority, spent, oneLeft := fixture.Priority, fixture.App("spent"), fixture.App("one-left")
	protected := lab.Annotated(names.DoNotDisruptAnnotation, "true")
	port := lab.WithHostPort(80)
	noGPUs := fixture.Pod("cpu", 0, lab.BoundTo("node"), lab.WithCPUs(15))
	type ids = []snapshot.PodID
	for name, test := range map[string]struct {
		pods           pods
		proposed, want ids
		violations     int
	}{
		"lower priority before fewer pods, and the highest first": {
			pods{on("01", priority(5)), on("4", priority(1)), on("5", priority(2))}, ids{"01"}, ids{"5", "4"}, 0,
		},
		"a budget before priority": {pods{on("0", priority(5)), on("4", spent)}, ids{"4"}, ids{"0"}, 0},
		"a budget that covers one of two": {
			pods{on("0", oneLeft), on("1", oneLeft), on("4", priority(9))}, ids{"0"}, ids{"4"}, 0,
		},
		"a budget as the last resort": {pods{on("0", spent), on("4567", priority(100))}, ids{"0"}, ids{"0"}, 1},
		"those who must go anyway":    {pods{on("0"), on("4", lab.WithCPUs(15))}, ids{"4"}, ids{"4"}, 0},
		"one with the port":           {pods{on("0"), on("4", port), on("5", protected)}, ids{"4"}, ids{"0", "4"}, 0},
		"one without GPUs":            {pods{on("0"), noGPUs}, ids{"cpu"}, ids{"cpu"}, 0},
		"one that we have not seen":   {pods{on("0"), on("4", protected)}, ids{"new"}, ids{"0", "new"}, 0},
		"nobody in vain":              {pods{on("04", protected), on("1")}, ids{"1"}, nil, 0},
		"a reason that we cannot see": {pods{on("0")}, ids{"0"}, ids{"0"}, 0},
	} {
		c := fixture.New(t, "node")
		c.SetBudget(fixture.Budget("spent", 0))
		c.SetBudget(fixture.Budget("one-left", 1))
		c.Add(test.pods...)
		cycle := c.Cycle(fixture.Pod("pod", 4, priority(100), lab.WithCPUs(2), port, lab.WithPolicy(names.Require)))
		best, _ := disruption.Preempt(cycle, map[string]disruption.Preemption{"node": {Victims: test.proposed}})
		got := best["node"]
		if !slices.Equal(got.Victims, test.want) || got.Violations != test.violations {
			t.Errorf("%s: got %+v, want %v with %d violations", name, got, test.want, test.violations)
		}
	}
}

func TestNobodyIsPreemptedForGPUsThatADeletedPodIsLeaving(t *testing.T) {
	for name, test := range map[string]struct {
		policy  names.Policy
		leaving []int
		goneBy  time.Duration
		victims int
	}{
		"it leaves a linked set":       {names.Require, []int{0, 1, 2, 3}, time.Minute, 0},
		"stock would take a split one": {names.Auto, []int{0, 1, 4, 5}, time.Minute, 0},
		"a split one is of no use":     {names.Require, []int{0, 1, 4, 5}, time.Minute, 1},
		"it should have gone long ago": {names.Auto, []int{0, 1, 2, 3}, -time.Hour, 1},
	} {
		c := fixture.New(t, "b")
		report := fixture.Topology(t, "a", "two-islands")
		gone := v1alpha1.Holder{UID: "gone", GoneBy: metav1.NewTime(time.Now().Add(test.goneBy))}
		for _, i := range test.leaving {
			gone.GPUs = append(gone.GPUs, report.Spec.GPUs[i].UUID)
		}
		report.Status.Holders = []v1alpha1.Holder{gone}
		c.AddNode(fixture.Node("a"), report)
		rest := (0xff &^ topology.SetOf(test.leaving...)).Indexes()
		c.Add(fixture.Holder("rest", "a", rest, fixture.Priority(100)), at("b01234567"))

		cycle := c.Cycle(fixture.Pod("pod", 4, fixture.Priority(100), lab.WithPolicy(test.policy)))
		proposals := map[string]disruption.Preemption{"b": {Victims: []snapshot.PodID{"b01234567"}}}
		if best, _ := disruption.Preempt(cycle, proposals); len(best["b"].Victims) != test.victims {
			t.Errorf("%s: the victims are %v, want %d", name, best, test.victims)
		}
	}
}

func TestWhereAPodFitsByCountOnlyEvictForLetsKubeSchedulerPreempt(t *testing.T) {
	for policy, want := range map[names.Policy]int{names.Auto: 0, names.Require: 1} {
		c := fixture.New(t, "node")
		c.Add(on("0"), on("4"))
		cycle := c.Cycle(fixture.Pod("pod", 4, fixture.Priority(100), lab.WithPolicy(policy)))
		best, _ := disruption.Preempt(cycle, map[string]disruption.Preemption{"node": {}})
		if len(best["node"].Victims) != want {
			t.Errorf("for %s it takes %v, want %d victims", policy, best, want)
		}
	}
}

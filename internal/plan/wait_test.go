package plan_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

type options = []lab.PodOption

var (
	service    = fixture.OwnedBy("ReplicaSet", "web")
	other      = fixture.OwnedBy("StatefulSet", "notebook")
	ofJob      = fixture.OwnedBy("Job", "train")
	admitted   = lab.Annotated(names.KueueWorkloadAnnotation, "train")
	ownMaxWait = lab.Annotated(names.MaxWaitAnnotation, "3h")
)

func pinned(pod *corev1.Pod) {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "node"}
	admitted(pod)
}

// mixed returns a cluster of a two-islands node and a PCIe node, with changed settings.
func mixed(t *testing.T, change func(*snapshot.Settings)) fixture.Cluster {
	config := fixture.Config
	if change != nil {
		change(&config.Settings)
	}
	c := fixture.Cluster{Cache: cache.New(config)}
	c.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "two-islands"))
	c.AddNode(fixture.Node("pcie"), fixture.Topology(t, "pcie", "pcie"))
	return c
}

// wantFallbacks makes a plan, and compares the waiters that have fallen back, each with its reason.
func wantFallbacks(t *testing.T, c fixture.Cluster, want string) {
	t.Helper()
	var got []string
	for _, w := range c.Plan().Queue {
		if w.Fallback != "" {
			got = append(got, fmt.Sprint(w.Pending.Name, " ", w.Fallback))
		}
		if cycle := placement.NewCycle(c.Snapshot(), w.Pending.Pod); cycle.Fallback != w.Fallback {
			t.Errorf("the plan has %q for %s, and the extender %q", w.Fallback, w.Pending.Name, cycle.Fallback)
		}
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("those that have fallen back are %q, want %q", strings.Join(got, ", "), want)
	}
}

// wantFallbackAfter checks that the only waiter falls back after just that long, and then has a turn.
func wantFallbackAfter(t *testing.T, c fixture.Cluster, limit time.Duration, reason snapshot.FallbackReason) {
	t.Helper()
	c.Plan()
	time.Sleep(limit - 100*time.Millisecond)
	wantFallbacks(t, c, "")
	time.Sleep(100 * time.Millisecond)
	wantFallbacks(t, c, fmt.Sprint("pod ", reason))
	if w := c.Plan().Queue[0]; !w.Reservation.Ready {
		t.Errorf("it has %+v, and no turn", w.Reservation)
	}
}

func TestTheWaitHasALimit(t *testing.T) {
	for name, test := range map[string]struct {
		pod                    options
		byDefault, jobDeadline time.Duration
		limit                  time.Duration
		reason                 snapshot.FallbackReason
	}{
		"any pod":           {limit: time.Hour, reason: snapshot.FallbackDefaultMaxWait},
		"a Job's pod":       {pod: options{ofJob}, limit: time.Hour, reason: snapshot.FallbackDefaultMaxWait},
		"a service":         {pod: options{service}, limit: time.Minute, reason: snapshot.FallbackService},
		"admitted by Kueue": {pod: options{admitted}, limit: 20 * time.Minute, reason: snapshot.FallbackKueue},
		"a Job's deadline": {
			pod: options{ofJob}, jobDeadline: 50 * time.Minute,
			limit: 5 * time.Minute, reason: snapshot.FallbackJobDeadline,
		},
		"a longer default": {byDefault: 6 * time.Hour, limit: 6 * time.Hour, reason: snapshot.FallbackDefaultMaxWait},
		"a longer default does not lengthen a service's": {
			pod: options{service}, byDefault: 6 * time.Hour, limit: time.Minute, reason: snapshot.FallbackService,
		},
		"a shorter default shortens a service's": {
			pod: options{service}, byDefault: 10 * time.Second,
			limit: 10 * time.Second, reason: snapshot.FallbackDefaultMaxWait,
		},
		"its own max-wait replaces all": {
			pod: options{service, admitted, ownMaxWait}, limit: 3 * time.Hour, reason: snapshot.FallbackMaxWait,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := mixed(t, func(s *snapshot.Settings) {
					s.MaxWait = names.MaxWait{Limit: test.byDefault, IsSet: test.byDefault > 0}
				})
				c.Add(on("04"))
				c.Wait(fixture.Pod("pod", 4, test.pod...))
				c.SetJobDeadline(client.ObjectKey{Namespace: "default", Name: "train"}, test.jobDeadline)
				until := time.Now().Add(test.limit).UTC().Format(time.RFC3339)
				if told := c.Plan().Reports()["pod"].Text; !strings.Contains(told, "until "+until) {
					t.Errorf("it is told %q, and not that it waits until %s", told, until)
				}
				wantFallbackAfter(t, c, test.limit, test.reason)
			})
		})
	}
}

func TestTheClockStartsWhenOtherGPUsAreFreeAndSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		filler := fixture.Holder("filler", "pcie", []int{0, 1, 2, 3, 4})
		pod := fixture.Pod("pod", 4)
		c.Add(on("012456"), filler)
		c.Wait(pod)
		c.Plan()
		time.Sleep(5 * time.Hour)
		c.Remove(filler)
		wantFallbacks(t, c, "")

		// The clock goes on while the GPUs are taken again.
		time.Sleep(20 * time.Minute)
		c.Add(filler)
		fixture.Recorded(c.Plan().Reports()["pod"].Record)(pod)
		time.Sleep(20 * time.Minute)
		restarted := mixed(t, nil)
		restarted.Add(on("012456"), pod)
		wantFallbackAfter(t, restarted, 20*time.Minute, snapshot.FallbackDefaultMaxWait)
	})
}

func TestKueuesLimitRunsWhileTheClusterIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		filler := fixture.Holder("filler", "pcie", []int{0, 1, 2, 3, 4})
		c.Add(on("012456"), filler)
		c.Wait(fixture.Pod("pod", 4, admitted))
		time.Sleep(15 * time.Minute)
		c.Remove(filler)
		wantFallbackAfter(t, c, 5*time.Minute, snapshot.FallbackKueue)
	})
}

func TestALimitOfZeroNeedsNoRefusal(t *testing.T) {
	byDefault := mixed(t, func(s *snapshot.Settings) { s.MaxWait = names.MaxWait{IsSet: true} })
	for c, pod := range map[fixture.Cluster]*corev1.Pod{
		byDefault:     fixture.Pod("pod", 4),
		mixed(t, nil): fixture.Pod("pod", 4, lab.Annotated(names.MaxWaitAnnotation, "0s")),
	} {
		c.Add(on("04"))
		if !c.Schedule(t, pod) {
			t.Errorf("the pod with the annotations %v waits", pod.Annotations)
		}
	}
}

func TestAPodDoesNotWaitIfNoSetCounts(t *testing.T) {
	const inService, rules = snapshot.FallbackSetsInService, snapshot.FallbackRules
	apart := options{lab.Apart("a")}
	for name, test := range map[string]struct {
		// left and right are the pods in the node's islands.
		left, right, pod options
		want             snapshot.FallbackReason
	}{
		"pods that end":            {},
		"one service":              {left: options{service}},
		"services":                 {options{service}, options{other}, nil, inService},
		"its own replicas":         {options{service}, options{service}, options{service}, inService},
		"services, its own limit":  {options{service}, options{other}, options{ownMaxWait}, inService},
		"services, require":        {options{service}, options{other}, options{lab.WithPolicy(names.Require)}, ""},
		"a service that leaves":    {left: options{service}, right: options{other, fixture.Terminating}},
		"a service that may move":  {left: options{service}, right: options{fixture.Replica("movable")}},
		"a service has its CPUs":   {options{service, lab.WithCPUs(15)}, nil, options{lab.WithCPUs(2)}, inService},
		"a Job has its CPUs":       {left: options{lab.WithCPUs(15)}, pod: options{lab.WithCPUs(2)}},
		"its anti-affinity":        {apart, nil, apart, rules},
		"pinned":                   {nil, nil, options{pinned}, snapshot.FallbackPinned},
		"pinned, and a pod leaves": {left: options{fixture.Terminating}, pod: options{pinned}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := mixed(t, func(s *snapshot.Settings) { s.Kueue = true })
				c.Add(on("0", test.left...), on("4", test.right...))
				c.Wait(fixture.Pod("pod", 4, test.pod...))
				if test.want != "" {
					wantFallbackAfter(t, c, 3*time.Second, test.want)
					return
				}
				time.Sleep(time.Minute)
				wantFallbacks(t, c, "")
			})
		})
	}
}

func TestOnlyAPodThatEndsWaitsOutACordon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		c.AddNode(cordoned("node"), nil)
		c.Wait(fixture.Pod("job", 4), fixture.Pod("replica", 4, service))
		time.Sleep(3 * time.Second)
		wantFallbacks(t, c, "replica rules")
		time.Sleep(5 * time.Minute)
		if w := c.Plan().Queue[0]; !w.Reservation.Ready {
			t.Errorf("after a long outage, the Job's pod has %+v", w.Reservation)
		}
	})
}

func TestTheOldestFallBackUntilTheRestAreNoMoreThanTheSets(t *testing.T) {
	required, low := lab.WithPolicy(names.Require), fixture.Priority(-1)
	for name, test := range map[string]struct {
		// waiters are named a, b, c and so on. They ask for 4 GPUs, and the cluster has two busy sets.
		waiters []options
		gpus    map[int]int
		want    string
	}{
		"as many as sets":          {waiters: []options{nil, nil}},
		"one more":                 {waiters: []options{nil, nil, nil}, want: "a rivals"},
		"two more":                 {waiters: []options{nil, nil, nil, nil}, want: "a rivals, b rivals"},
		"require is a rival":       {waiters: []options{{required}, nil, nil}, want: "b rivals"},
		"a max-wait keeps waiting": {waiters: []options{{ownMaxWait}, nil, nil}, want: "b rivals"},
		"lower ones are no rivals": {waiters: []options{{neverPreempts}, {neverPreempts}, {low}}, want: "c rivals"},
		"another size is no rival": {waiters: []options{nil, nil, {required}}, gpus: map[int]int{2: 5}},
		"one for other nodes":      {waiters: []options{nil, nil, {lab.On("elsewhere")}}},
		"one that cannot start": {
			waiters: []options{{lab.On("node")}, nil, nil}, want: "b rivals",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := mixed(t, nil)
				c.Add(on("012456"))
				for i, pod := range test.waiters {
					c.Wait(fixture.Pod(string(rune('a'+i)), cmp.Or(test.gpus[i], 4), pod...))
				}
				wantFallbacks(t, c, "")
				time.Sleep(3 * time.Second)
				for pod := range c.Snapshot().Pending.All() {
					if placement.NewCycle(c.Snapshot(), pod.Pod).Fallback != "" {
						t.Errorf("%s has fallen back before a plan has chosen who does", pod.Name)
					}
				}
				for range 2 { // the turns of one plan do not change the next
					wantFallbacks(t, c, test.want)
				}
			})
		})
	}
}

func TestAGangFallsBackWhole(t *testing.T) {
	for name, test := range map[string]struct {
		holders pods
		rivals  int
		after   time.Duration
		want    snapshot.FallbackReason
	}{
		"its limit":           {pods{on("0")}, 0, time.Hour, snapshot.FallbackDefaultMaxWait},
		"a rival":             {pods{on("04")}, 1, 3 * time.Second, snapshot.FallbackRivals},
		"a service has a set": {pods{on("0", service)}, 0, 3 * time.Second, snapshot.FallbackSetsInService},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := mixed(t, nil)
				c.Add(test.holders...)
				c.Wait(gang(2)...)
				for i := range test.rivals {
					c.Wait(fixture.Pod(fmt.Sprint("rival", i), 4))
				}
				c.Plan()
				time.Sleep(test.after - time.Second)
				wantFallbacks(t, c, "")
				time.Sleep(time.Second)
				wantFallbacks(t, c, fmt.Sprintf("g0 %s, g1 %[1]s", test.want))
			})
		})
	}
}

func TestAMemberThatNoNodeCouldLinkHasNoRivals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		for _, name := range []string{"a-pcie", "b-pcie"} {
			c.AddNode(fixture.Node(name), fixture.Topology(t, name, "pcie"))
		}
		c.Add(on("04"))
		c.Wait(fixture.Pod("large", 8, lab.InGang("g", 2)), fixture.Pod("small", 4, lab.InGang("g", 2)))
		time.Sleep(time.Minute)
		wantFallbacks(t, c, "")
	})
}

func TestAGangThatHasFallenBackStaysSoBetweenItsBinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		members := gang(2)
		c.Add(on("012456"))
		c.Wait(append(members, fixture.Pod("rival", 4))...)
		time.Sleep(3 * time.Second)
		wantFallbacks(t, c, "g0 rivals, g1 rivals")
		lab.Holding("pcie", 0, 1, 2, 3)(members[0])
		c.Add(members[0])
		wantFallbacks(t, c, "g1 rivals")
	})
}

func TestAnotherPodsAntiAffinityTellsWaitersOfOneShapeApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mixed(t, nil)
		c.Add(on("04", lab.Apart("noisy")))
		c.Wait(fixture.Pod("noisy", 4, fixture.App("noisy")), fixture.Pod("quiet", 4))
		time.Sleep(3 * time.Second)
		wantFallbacks(t, c, "noisy rules")
	})
}

func TestOnlyAPodThatWaitsUnderAutoIsToldOfALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t)
		strict := fixture.Node("node")
		strict.Labels[names.PolicyLabel] = string(names.Require)
		c.AddNode(strict, fixture.Topology(t, "node", "two-islands"))
		c.AddNode(fixture.Node("switch"), fixture.Topology(t, "switch", "hgx-h100"))
		c.Add(on("04"), at("switch01234567"))
		schedule(t, c, pods{fixture.Pod("required", 4, lab.On("node")), fixture.Pod("whole", 8)}, "waits, waits")
		for _, w := range c.Plan().Queue {
			if told := w.LimitText(); told != "" {
				t.Errorf("%s is told %q", w.Pending.Name, told)
			}
		}
	})
}

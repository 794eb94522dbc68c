package disruption_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// moving is a cluster in which a0 has just been evicted for the waiter. The last GPU of b is held for its replacement.
type moving struct {
	fixture.Cluster
	victim, waiter, replacement *corev1.Pod
}

func withMove(t *testing.T, test func(*testing.T, moving)) {
	synctest.Test(t, func(t *testing.T) {
		m := moving{fixture.New(t, "a", "b"), replica("a0"), overdue("pod", 4), fixture.Pod("next", 1)}
		fixture.Replica("a0")(m.replacement)
		m.replacement.Status = corev1.PodStatus{}
		m.Add(m.victim, at("a4567"), at("b0123"), at("b456"), m.waiter)
		m.BeginMoves(m.Moves())
		fixture.Terminating(m.victim)
		m.Add(m.victim)
		m.Plan()
		test(t, m)
	})
}

func TestAMoveHoldsBothPlacesUntilItIsOver(t *testing.T) {
	withMove(t, func(t *testing.T, m moving) {
		stranger := fixture.Pod("stranger", 1)
		if m.Schedule(t, stranger) {
			t.Errorf("a stranger has got %s", stranger.Spec.NodeName)
		}
		if m.Remove(stranger); !m.Schedule(t, m.replacement) || m.replacement.Spec.NodeName != "b" {
			t.Fatalf("the replacement is on %q", m.replacement.Spec.NodeName)
		}
		m.Remove(m.victim)
		if p := m.FollowMoves(); !p.UnderWay() || p.Moves[0].Replacement != "next" || !m.Schedule(t, m.waiter) {
			t.Fatalf("before the replacement is ready, got %+v", p)
		}
		m.replacement.Status.Phase = corev1.PodRunning
		m.Add(m.replacement)
		if p := m.FollowMoves(); p.UnderWay() || p.Failure != "" {
			t.Errorf("got %+v", p)
		}
	})
}

func TestAMoveHoldsTheCPUsAndPortsOfItsReplacement(t *testing.T) {
	c := fixture.New(t, "a", "b")
	needs := []lab.PodOption{fixture.Replica("a0"), lab.WithCPUs(10), lab.WithHostPort(80)}
	c.Add(fixture.At("a0", needs...), at("a4567"), at("b0123"), at("b45"), overdue("pod", 4))
	c.BeginMoves(c.Moves())
	next := fixture.Pod("next", 1, needs...)
	next.Status = corev1.PodStatus{}
	for pod, fits := range map[*corev1.Pod]bool{
		fixture.Pod("modest", 1, lab.WithCPUs(6)):    true,
		fixture.Pod("greedy", 1, lab.WithCPUs(7)):    false,
		fixture.Pod("port", 1, lab.WithHostPort(80)): false,
		next: true,
	} {
		cycle := c.Cycle(pod)
		n := cycle.Snapshot.Node("b")
		if verdict, told := cycle.Verdict(n), cycle.Predict(n); verdict.Fits() != fits || told.Fits() != fits {
			t.Errorf("%s gets %+v, and explain says %+v", pod.Name, verdict, told)
		}
	}
}

func TestAReplacementOfHighPriorityKeepsOffTheFreedSet(t *testing.T) {
	withMove(t, func(t *testing.T, m moving) {
		fixture.Priority(100)(m.replacement)
		if verdicts := m.Ask(m.replacement, "a", "b"); verdicts[0].Fits() || !verdicts[1].Fits() {
			t.Errorf("got %+v and %+v", verdicts[0], verdicts[1])
		}
	})
}

func TestAnEarlierWaiterDrainsNoSetThatIsBeingCleared(t *testing.T) {
	withMove(t, func(t *testing.T, m moving) {
		m.Add(fixture.Pod("urgent", 8, fixture.Priority(100), fixture.WaitingSince(time.Now())))
		if hold := m.Plan().Queue[1].Reservation; hold.Node != "a" || hold.GPUs.Len() != 4 {
			t.Errorf("the waiter has %+v", hold)
		}
	})
}

func TestAPlanFallsIfItsWaiterGetsATurnElsewhere(t *testing.T) {
	withMove(t, func(t *testing.T, m moving) {
		before := disruption.MovesStillValid(m.Snapshot())
		m.Remove(at("b0123"))
		if m.Plan(); !before || disruption.MovesStillValid(m.Snapshot()) {
			t.Errorf("it was %v before, and is not false now", before)
		}
	})
}

// relinking has evicted a34, whose replacement is to have GPUs 2 and 3.
func relinking(t *testing.T, numa *v1alpha1.TopologyManager) (c fixture.Cluster, victim, replacement *corev1.Pod) {
	c, victim, replacement = fixture.New(t), replica("a34"), fixture.Pod("next", 2, fixture.Replica("a34"))
	topology := fixture.Topology(t, "a", "two-islands")
	topology.Status.TopologyManager = numa
	c.AddNode(fixture.Node("a"), topology)
	c.Add(victim, at("a01"), at("a5"), at("a6"), at("a7"))
	c.BeginMoves(c.Moves())
	fixture.Terminating(victim)
	c.Add(victim)
	return c, victim, replacement
}

func TestAReplacementPreemptsNobody(t *testing.T) {
	c, _, replacement := relinking(t, nil)
	fixture.Priority(100)(replacement)
	cycle, proposed := c.Cycle(replacement), disruption.Preemption{Victims: []snapshot.PodID{"a5"}}
	if got, _ := disruption.Preempt(cycle, map[string]disruption.Preemption{"a": proposed}); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestUnderATopologyManagerAReplacementWaitsForItsWholePlace(t *testing.T) {
	c, victim, replacement := relinking(t, &v1alpha1.TopologyManager{Policy: "best-effort", Scope: "pod"})
	if c.Remove(at("a7")); c.Schedule(t, replacement) {
		t.Fatal("it starts split beside its victim")
	}
	c.Remove(victim)
	lab.Holding("a", 2, 7)(replacement)
	c.Add(replacement)
	p := c.FollowMoves()
	if !strings.Contains(p.Failure, "worse GPUs") || !c.Snapshot().InCooldown(p.Moves[0].Workload) {
		t.Errorf("if it ends up split anyway, got %+v", p)
	}
}

func TestHowAMoveFails(t *testing.T) {
	for want, test := range map[string]struct {
		happen func(*testing.T, moving)
		after  time.Duration
	}{
		"no longer waits": {func(_ *testing.T, m moving) { m.Remove(m.waiter) }, 0},
		"has not ended":   {func(*testing.T, moving) {}, 2*time.Minute + time.Second},
		"no replacement":  {func(_ *testing.T, m moving) { m.Remove(m.victim) }, time.Minute},
		"has been lost":   {func(_ *testing.T, m moving) { m.Add(at("b7", lab.Through("other"))) }, 0},
		"kept a replacement off": {func(_ *testing.T, m moving) {
			m.Add(m.replacement) // the victim on another node is no reason
			m.Ask(m.replacement, "a")
		}, 15 * time.Second},
		"not become ready": {func(t *testing.T, m moving) {
			m.Remove(m.victim)
			m.Schedule(t, m.replacement)
			m.Schedule(t, m.waiter)
		}, 10 * time.Minute},
	} {
		withMove(t, func(t *testing.T, m moving) {
			test.happen(t, m)
			p := m.FollowMoves()
			if test.after > 0 {
				if time.Sleep(test.after - time.Second); m.FollowMoves().Failure != "" {
					t.Errorf("%s: it ends too early", want)
				}
				time.Sleep(time.Second)
				p = m.FollowMoves()
			}
			s := m.Snapshot()
			if p.UnderWay() || !strings.Contains(p.Failure, want) {
				t.Errorf("%s: got %+v", want, p)
			}
			for _, hold := range append(s.Node("a").DisjointReservations(), s.Node("b").DisjointReservations()...) {
				if !hold.Ready {
					t.Errorf("%s: %+v has not ended", want, hold)
				}
			}
			if !s.InCooldown("pod") || !s.InCooldown(p.Moves[0].Workload) {
				t.Errorf("%s: the rests are %+v", want, s.Moves.Cooldowns)
			}
		})
	}
}

func TestAWorkloadRestsAfterTwoPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fixture.New(t, "a", "b")
		c.Add(replica("a0"), at("a4567"), at("b0"), at("b4"))
		for i, want := range []bool{true, true, false, true} {
			waiter := overdue(string(rune('p'+i)), 4)
			c.Add(waiter)
			p := c.Moves()
			if (p != nil) != want {
				t.Fatalf("round %d: got %+v", i, p)
			}
			if c.Remove(waiter); p == nil {
				time.Sleep(12 * time.Hour)
				continue
			}
			p.Ended = time.Now()
			c.SetMoves(c.Snapshot().Moves.With(*p))
		}
	})
}

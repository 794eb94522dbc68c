package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// world is a random cluster. Its waiters have their order in their records.
type world struct {
	fixture.Cluster
	random           *rand.Rand
	presets          map[string]string
	holders, waiters map[string]*corev1.Pod
	config           cache.Config
}

func eachWorld(t *testing.T, test func(*testing.T, *world)) {
	const seeds uint64 = 40
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, seed)) })
		})
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{random: random, config: fixture.Config, presets: map[string]string{}}
	w.holders, w.waiters = map[string]*corev1.Pod{}, map[string]*corev1.Pod{}
	w.config.HoldLimit = pick(random, 0, 10, 30, 100)
	for i := range 2 + random.IntN(5) {
		node := fmt.Sprint("node-", i)
		w.presets[node] = pick(random, "two-islands", "two-islands", "dgx1-v100", "hgx-h100", "pcie", "bridged-pairs")
		for gpus := range slices.Chunk(random.Perm(8)[:random.IntN(9)], 1+random.IntN(3)) {
			name, age := fmt.Sprint(node, "-", gpus[0]), time.Duration(random.IntN(600))*time.Minute
			priority := fixture.Priority(random.Int32N(3))
			w.holders[name] = fixture.Holder(name, node, gpus, fixture.StartedAgo(age), priority)
		}
	}
	for i := range 1 + random.IntN(15) {
		pod := w.randomPod(fmt.Sprint("waiter-", i))
		fixture.WaitingSince(time.Now().Add(-time.Duration(random.Int64N(int64(20 * time.Minute)))))(pod)
		w.waiters[pod.Name] = pod
	}
	w.fill(t)
	return w
}

func (w *world) randomPod(name string) *corev1.Pod {
	options := []lab.PodOption{
		lab.WithPolicy(pick(w.random, names.Auto, names.Auto, names.Require, names.Prefer)),
		fixture.Priority(w.random.Int32N(3)),
	}
	if w.random.IntN(4) == 0 {
		options = append(options, lab.On("node-0", pick(w.random, "node-1", "node-2")))
	}
	return fixture.Pod(name, pick(w.random, 1, 2, 2, 3, 4, 4, 4, 8), options...)
}

// fill gives the objects to a new cache, in a new order.
func (w *world) fill(t *testing.T) {
	w.Cluster = fixture.Cluster{Cache: cache.New(w.config)}
	var steps []func()
	for node, preset := range w.presets {
		steps = append(steps, func() { w.AddNode(fixture.Node(node), fixture.Topology(t, node, preset)) })
	}
	for _, pod := range slices.AppendSeq(slices.Collect(maps.Values(w.holders)), maps.Values(w.waiters)) {
		steps = append(steps, func() { w.Add(pod) })
	}
	rand.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	for _, step := range steps {
		step()
	}
}

// step starts the pods whose turn it is, as bind would, and then ends one holder. It is false once nothing is left.
func (w *world) step(t *testing.T, p plan.Plan) bool {
	started := false
	for _, i := range w.random.Perm(len(p.Queue)) {
		if waiter := p.Queue[i]; waiter.Reservation.Ready {
			binding, err := w.Assume(waiter.Pending.Pod, waiter.Reservation.Node)
			if err != nil {
				t.Fatalf("%s cannot take its turn %+v: %v", waiter.Pending.Name, waiter.Reservation, err)
			}
			pod := w.waiters[waiter.Pending.Name]
			lab.Holding(binding.Node, binding.GPUs.Indexes()...)(pod)
			fixture.StartedAgo(0)(pod)
			w.Add(pod)
			w.holders[pod.Name], started = pod, true
			delete(w.waiters, pod.Name)
		}
	}
	if len(w.holders) == 0 {
		return started
	}
	ended := pick(w.random, slices.Sorted(maps.Keys(w.holders))...)
	w.Remove(w.holders[ended])
	delete(w.holders, ended)
	time.Sleep(time.Duration(w.random.IntN(600)) * time.Second)
	return true
}

// eachPlan runs a world until all that can run has ended.
func eachPlan(t *testing.T, check func(*testing.T, *world, plan.Plan)) {
	eachWorld(t, func(t *testing.T, w *world) {
		for more := true; more && !t.Failed(); {
			p := w.Plan()
			check(t, w, p)
			more = w.step(t, p)
		}
	})
}

func TestNoGPUIsHeldTwice(t *testing.T) { eachPlan(t, wantNoGPUHeldTwice) }

func wantNoGPUHeldTwice(t *testing.T, w *world, p plan.Plan) {
	turns, drains := map[string]topology.Set{}, map[string]topology.Set{}
	for _, waiter := range p.Queue {
		h := waiter.Reservation
		if !h.Exists() {
			continue
		}
		// A drain that applies only to lower priorities yields to the turn of an equal.
		clash := turns[h.Node] | drains[h.Node]
		if h.Ready {
			clash |= ^w.Snapshot().Node(h.Node).Free
			turns[h.Node] |= h.GPUs
		} else if h.BlocksSamePriority {
			drains[h.Node] |= h.GPUs
		}
		if h.GPUs&clash != 0 || h.GPUs.Len() != waiter.Pending.GPUs {
			t.Errorf("%s has %+v, and GPUs %s are not to be had", waiter.Pending.Name, h, clash&0xff)
		}
	}
	for s, i := w.Snapshot(), 0; i < len(s.Nodes); i++ {
		var all topology.Set
		for _, h := range s.Nodes[i].DisjointReservations() {
			if all&h.GPUs != 0 {
				t.Errorf("GPUs %s of %s are in two holds", all&h.GPUs, h.Node)
			}
			all |= h.GPUs
		}
	}
}

func TestNoLaterPodTakesWhatAnEarlierCouldUse(t *testing.T) {
	eachPlan(t, func(t *testing.T, w *world, p plan.Plan) {
		s, newcomer := w.Snapshot(), w.Cycle(w.randomPod("newcomer"))
		for _, waiter := range p.Queue {
			cycle, h := placement.NewCycle(s, waiter.Pending.Pod), waiter.Reservation
			// What it sees is all but the holds of earlier pods.
			fits := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return cycle.Predict(n).Fits() })
			if fits != (h.Ready) {
				t.Errorf("it is %v that %s fits, and it has %+v", fits, waiter.Pending.Name, h)
			}
			gets := newcomer.Verdict(newcomer.Snapshot.Node(h.Node)).Choice.GPUs
			isLater := newcomer.Pod.Priority <= waiter.Pending.Priority
			if h.Ready && isLater && gets&h.GPUs != 0 {
				t.Errorf("a newcomer gets GPUs %s, and %s has %+v", gets, waiter.Pending.Name, h)
			}
		}
	})
}

func TestHoldsStayWithinTheirLimit(t *testing.T) {
	eachPlan(t, func(t *testing.T, w *world, p plan.Plan) {
		idle, drains := 0, 0
		for _, waiter := range p.Queue {
			if h := waiter.Reservation; h.IsFilling() {
				if drains++; drains > 1 {
					idle += (h.GPUs & w.Snapshot().Node(h.Node).Free).Len()
				}
			}
		}
		if 100*idle > 8*len(w.presets)*w.config.HoldLimit {
			t.Errorf("%d GPUs are idle under %d drains, with a limit of %d%%", idle, drains, w.config.HoldLimit)
		}
	})
}

func TestEveryWaiterThatCanBePlacedIs(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		for w.step(t, w.Plan()) {
		}
		left := w.Plan().Queue
		for _, waiter := range left {
			cycle := placement.NewCycle(w.Snapshot(), waiter.Pending.Pod)
			fits := func(n *snapshot.Node) bool {
				return cycle.Filter(n, snapshot.Empty).OK() && new(cycle.Fit(n.Devices)).Fits()
			}
			if slices.ContainsFunc(cycle.Snapshot.Nodes, fits) || !waiter.Hopeless {
				t.Errorf("%s still waits in an empty cluster: %+v", waiter.Pending.Name, waiter)
			}
		}
		if len(left) != len(w.waiters) {
			t.Errorf("%d pods have not run, and %d are in the queue", len(w.waiters), len(left))
		}
	})
}

func TestTheOrderOfTheInputDoesNotMatter(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.addGangs(t)
		outcome := func() (lines []string) {
			for i, waiter := range w.Plan().Queue {
				waiter.Reservation.Owner = nil
				lines = append(lines, fmt.Sprint(waiter.Pending.Name, waiter.Reservation, waiter.Report(i+1)))
			}
			return lines
		}
		first := outcome()
		if again := outcome(); !slices.Equal(first, again) {
			t.Errorf("a second plan differs:\n%q\n%q", first, again)
		}
		if w.fill(t); !slices.Equal(first, outcome()) {
			t.Errorf("another order gives another plan:\n%q\n%q", first, outcome())
		}
	})
}

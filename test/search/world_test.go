package search

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

const (
	// horizon leaves more than the longest limit after the last of a story's actions.
	horizon = 150 * time.Minute
	// attemptTakes is the length of a scheduling cycle.
	attemptTakes = 5 * time.Millisecond
	// maxSteps, and maxWrites to one pod, end a story that would take too long because it never comes to rest.
	maxSteps, maxWrites = 20_000, 500
	comesToRest         = "the cluster comes to rest"
)

// world joins the extender and the models of Kubernetes' parts. Those all run in one loop.
type world struct {
	*cluster
	clock
	t *testing.T
	// story loses its actions as they are taken.
	story   story
	server  *apiServer
	queue   schedulingQueue
	product *product
	// busyAt is when something last happened or was due, and pausedAt when the planning loop's last pause ended.
	busyAt, pausedAt time.Time

	invariants []invariant
	// reservations are the extender's, as of the last check.
	reservations []reservation
	// atLastBind are the reservations that the extender had when it was last asked to bind a pod.
	atLastBind []reservation
	// changedAt is when anything last happened that can bear on a plan, and nodesChangedAt when it did to a node.
	changedAt, nodesChangedAt time.Time
	// tolerated says since when each breach has lasted, and toleratedBefore does so as of the check before.
	tolerated, toleratedBefore map[breach]time.Time
}

// play runs a story on a simulated clock, until its end or its first violation.
func play(t *testing.T, s story) *trace {
	outcome := &trace{counts: map[situation]int{}}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(outcome, &slog.HandlerOptions{Level: slog.LevelWarn})))

	synctest.Test(t, func(t *testing.T) {
		outcome.began = time.Now()
		w := &world{t: t, story: s, cluster: &cluster{trace: outcome, made: map[string]*pod{}}}
		w.queue = schedulingQueue{}
		w.server = &apiServer{cluster: w.cluster, called: make(chan struct{}, 1)}
		w.invariants = newInvariants(w)
		for _, spec := range s.Nodes {
			w.addNode(spec)
		}
		if s.Quota > 0 {
			w.quota = quotaObject(s.Quota)
		}
		if s.usesDRA() {
			w.others = append(w.others, lab.Class(gpuDriver, gpuDriver, "gpu"))
		}
		w.startProduct()
		defer func() { w.product.stop() }()
		w.run()
	})
	return outcome
}

func (s story) usesDRA() bool {
	return slices.ContainsFunc(s.Nodes, func(n nodeSpec) bool { return n.DRA }) ||
		slices.ContainsFunc(s.Workloads, func(w workloadSpec) bool { return w.Claim })
}

func (w *world) startProduct() {
	w.product = startProduct(w.t, w.server, w.story.usesDRA())
	w.stayAwake()
}

func (w *world) restartProduct() {
	w.deliverEvents()
	w.product.stop()
	w.startProduct()
	w.changedAt = time.Now()
	for _, i := range w.invariants {
		i.restarted()
	}
}

func (w *world) run() {
	for range maxSteps {
		if w.violation != nil || w.isOver() {
			return
		}
		if w.step() {
			continue
		}
		w.check()
		w.rest()
	}
	w.violate(comesToRest, "it is still busy after %d steps", maxSteps)
}

// rest lets time pass. The extender plans every second, which would make a simulated hour slow. So while nothing
// happens, its loop is paused for ever longer between two plans. That can only delay a decision, and an invariant ends
// it with [world.stayAwake] when one is due.
func (w *world) rest() {
	const planEvery, awakeFor, longestPause = time.Second, 4 * time.Second, 5 * time.Minute
	quiet := time.Since(w.busyAt)
	if quiet < awakeFor || time.Since(w.pausedAt) <= planEvery {
		w.wait(planEvery+attemptTakes, w.server.called)
		return
	}
	resume := w.product.informers.gate.close()
	w.wait(min(quiet, longestPause), w.server.called)
	resume()
	synctest.Wait()
	w.pausedAt = time.Now()
}

// wait is [clock.sleep], during which the extender's workers may use the cluster.
func (w *world) wait(longest time.Duration, interrupt <-chan struct{}) {
	w.server.handOver()
	w.sleep(longest, interrupt)
}

func (w *world) stayAwake() { w.busyAt = time.Now() }

func (w *world) isOver() bool {
	allDone := len(w.story.Actions) == 0 && len(w.workloads) == len(w.story.Workloads)
	allExist := !slices.ContainsFunc(w.workloads, (*workload).hasPodsToCome)
	allRun := !slices.ContainsFunc(w.pods, func(p *pod) bool { return !p.isRunning() })
	isSettled := allDone && allExist && allRun && len(w.reservations) == 0
	return w.reached(w.began.Add(horizon+w.story.Overtime)) || (isSettled && time.Since(w.busyAt) > time.Minute)
}

// step lets each part act once. It reports whether any has done something.
func (w *world) step() (busy bool) {
	w.checkEvictions()
	w.followStory()
	busy = w.deliverEvents()
	w.runKubelets()
	for _, load := range w.workloads {
		w.reconcile(load)
	}
	busy = w.deliverEvents() || busy

	if p := w.queue.pop(w.pods, &w.clock); p != nil {
		w.schedule(p)
		w.checkEvictions()
		w.deliverEvents()
		w.wait(attemptTakes, nil)
		return true
	}
	return busy
}

// deliverEvents tells the extender, kube-scheduler and the invariants of changes. It reports whether there were any.
func (w *world) deliverEvents() bool {
	events := w.events
	w.events = nil
	for _, e := range events {
		lab.Must(w.t, w.product.informers.deliver(e))
		w.queue.see(e)
		w.stayAwake()
		w.noteChange(e)

		old, _ := e.old.(*corev1.Pod)
		next, _ := e.next.(*corev1.Pod)
		if old != nil && next != nil {
			w.checkPodUpdate(old, next)
		}
	}
	return len(events) > 0
}

// noteChange keeps the times of the last changes. What the extender and kube-scheduler tell a pending pod is none.
func (w *world) noteChange(e event) {
	switch object := e.object().(type) {
	case *corev1.Node:
		w.nodesChangedAt = time.Now()
	case *corev1.Pod:
		if e.old != nil && e.next != nil && object.Spec.NodeName == "" {
			return
		}
	default:
		return
	}
	w.changedAt = time.Now()
}

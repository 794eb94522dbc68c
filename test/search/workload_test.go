package search

import (
	"math"
	"slices"
	"strconv"
	"time"

	policyv1 "k8s.io/api/policy/v1"
)

// minReady is how long a pod runs before a rollout counts it as available.
const minReady = 10 * time.Second

// workload is the state of a controller.
type workload struct {
	workloadSpec
	pods []*pod
	// made counts the pods that it has created. succeeded has the indexes of those that have done their work.
	made      int
	succeeded []int
	revision  int
	lostPodAt time.Time
	budget    *policyv1.PodDisruptionBudget
	// wasRefused is true once the quota has refused one of its pods.
	wasRefused bool
}

// reconcile does what the workload's controller and the disruption controller would do now.
func (w *world) reconcile(load *workload) {
	switch load.Kind {
	case deployment:
		w.reconcileDeployment(load)
	case statefulSet:
		w.reconcileStatefulSet(load)
	case barePod:
		if load.made == 0 {
			w.create(load, 0)
		}
	case stream:
		if load.made < load.Replicas && w.reached(w.began.Add(load.At+time.Duration(load.made)*load.Every)) {
			w.create(load, load.made)
		}
	default:
		w.createMissing(load, load.active())
	}

	allowed := load.allowedDisruptions()
	if load.Budget != "" && (load.budget == nil || int(load.budget.Status.DisruptionsAllowed) != allowed) {
		load.budget = load.budgetObject(allowed)
		w.announce(load.budget)
	}
}

// active returns the pods that are not terminating.
func (w *workload) active() []*pod {
	return where(w.pods, func(p *pod) bool { return !p.isTerminating() })
}

// hasPodsToCome reports whether the workload has yet to create some of its first pods.
func (w *workload) hasPodsToCome() bool { return w.made < w.Replicas }

func (w *workload) allowedDisruptions() int {
	maxUnavailable, err := strconv.Atoi(w.Budget)
	if err != nil {
		return math.MaxInt
	}
	return max(0, len(where(w.pods, (*pod).isRunning))-w.Replicas+maxUnavailable)
}

func (p *pod) isOutdated() bool { return p.revision != p.workload.revision }

func (w *world) isAvailable(p *pod) bool { return p.isRunning() && w.reached(p.boundAt.Add(minReady)) }

func (w *world) reconcileDeployment(load *workload) {
	most := load.Replicas
	if load.Surges {
		most++
	}
	for _, p := range where(load.active(), (*pod).isOutdated) {
		// One pod of the most that may exist can be unavailable, under either strategy.
		if p.isPending() || len(where(load.pods, w.isAvailable)) >= most {
			w.delete(p, "deleted by a rollout")
		}
	}
	for w.reached(load.lostPodAt.Add(load.Lag)) {
		active := load.active()
		updated := len(active) - len(where(active, (*pod).isOutdated))
		if len(active) >= most || updated >= load.Replicas || !w.admits(load, load.GPUs) {
			return
		}
		w.create(load, 0)
	}
}

// reconcileStatefulSet creates pods in parallel, and updates them one by one.
func (w *world) reconcileStatefulSet(load *workload) {
	w.createMissing(load, load.pods)
	outdated := where(load.pods, (*pod).isOutdated)
	if len(outdated) > 0 && len(where(load.pods, w.isAvailable)) == load.Replicas {
		w.delete(outdated[len(outdated)-1], "deleted by a rollout")
	}
}

// createMissing creates a pod for each index that has not succeeded, and that none of the given pods has.
func (w *world) createMissing(load *workload, existing []*pod) {
	for index := range load.Replicas {
		exists := slices.ContainsFunc(existing, func(p *pod) bool { return p.index == index })
		if exists || slices.Contains(load.succeeded, index) {
			continue
		}
		isDue := index == 0 || w.reached(w.began.Add(load.At+load.OthersAfter))
		if isDue && w.reached(load.lostPodAt.Add(load.Lag)) {
			w.create(load, index)
		}
	}
}

// create makes the workload's pod of an index, unless the quota refuses it.
func (c *cluster) create(load *workload, index int) {
	member := load.member(index)
	if !c.admits(load, member.GPUs) {
		return
	}
	p := &pod{Pod: load.podObject(member), workload: load, index: index, revision: load.revision, created: time.Now()}
	if load.Claim && member.GPUs > 0 {
		p.claim = claimObject(p.Pod, member.GPUs)
	}
	c.charge(load, gpusIn(p.Spec.Containers[0].Resources.Requests))
	c.made[p.String()] = p
	p.podInfo = c.readPod(p)
	c.pods = append(c.pods, p)
	load.pods = append(load.pods, p)
	c.announce(p.objects()...)
	c.logf("%v is created", p)
}

package extender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// kube-scheduler never preempts on a node where the pod fits by count. The extender evicts there by itself.
const (
	// schedulersTurn follows each refusal, so that kube-scheduler's own preemption has shown itself by then.
	schedulersTurn = time.Second
	// freshAttempt is how long a refusal vouches that the pod passes kube-scheduler's own filters on those
	// nodes, and that this replica is the one in charge.
	freshAttempt = 5 * time.Second
	// replanAfter spaces the searches for victims, which read from the API server.
	replanAfter = 10 * time.Second
	// holdTime is how long a cleared set waits for its pod. It outlasts kube-scheduler's longest back-off.
	holdTime = 30 * time.Second
	// maxPlannedNodes limits one search.
	maxPlannedNodes = 100
	// maxRounds limits the evictions for one pod, since other schedulers know of no hold and can refill its set each time.
	maxRounds = 3
)

// plans is the evictor's memory of one attempt.
type plans struct {
	notBefore time.Time
	// refreshed is true once the pod has been woken to get a fresh attempt.
	refreshed bool
}

// history is the evictor's memory of one pod.
type history struct {
	rounds int
	// immune are the victims that the API server would not evict.
	immune []types.UID
}

// plan is the victims on one node.
type plan struct {
	node    string
	victims []*corev1.Pod
	// freed are the victims' GPUs.
	freed topology.Set
	cost  placement.Cost
}

func preempts(pod *corev1.Pod) bool {
	return pod.Spec.PreemptionPolicy == nil || *pod.Spec.PreemptionPolicy != corev1.PreemptNever
}

// requireWouldEvict reports whether a pod that does not evict on the node would with the policy require.
func (e *Extender) requireWouldEvict(pod *corev1.Pod, request placement.Request, node string) bool {
	strict := request
	strict.Policy = names.Require
	if e.config.EvictFor != names.EvictForRequire || !preempts(pod) || !e.state.CouldEvict(node, pod.UID, strict) {
		return false
	}
	policy, _ := request.PolicyOn(e.state.View(node).Policy)
	return policy == names.Auto
}

func (e *Extender) evictForWaitingPods(ctx context.Context) {
	e.state.ExpireNominations(time.Now())
	if e.config.EvictFor == names.EvictForNone || e.PassThrough() {
		return
	}
	waiting := slices.DeleteFunc(e.attempts.all(), func(a *attempt) bool {
		return len(a.refused) == 0 || !preempts(a.pod) || time.Since(a.at) < schedulersTurn || time.Now().Before(a.plans.notBefore)
	})
	slices.SortFunc(waiting, func(a, b *attempt) int {
		return cmp.Or(byFallingPriority(a.pod, b.pod), a.turnedAway.Compare(b.turnedAway))
	})
	for _, a := range waiting {
		a.plans.notBefore = time.Now().Add(replanAfter)
		if err := e.evictFor(ctx, a); err != nil {
			slog.Warn("evicting for a pod", "pod", client.ObjectKeyFromObject(a.pod), "error", err)
		}
	}
}

func (e *Extender) evictFor(ctx context.Context, a *attempt) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	uid := a.pod.UID
	request, err := e.state.Request(a.pod, e.config.Defaults, a.turnedAway)
	if err != nil || e.accepted(a, request) {
		return err
	}
	// A node that is being cleared is seen through, so that a pod has victims on one node at a time.
	switch n := e.state.Nominated(uid); {
	case n.Node != "" && (n.Pending || e.clearing(n.Node, a, request, 0)):
		if n.Ours {
			e.state.Nominate(uid, request, n.Node, time.Now().Add(holdTime))
		}
		return nil
	case n.Ours:
		e.state.Withdraw(uid)
	}
	if a.history.rounds == maxRounds {
		return nil
	}

	best, err := e.cheapestPlan(ctx, a, request)
	switch {
	case best == nil:
		return err
	case time.Since(a.at) < freshAttempt:
		return e.carryOut(ctx, a, request, *best)
	case a.plans.refreshed:
		return nil
	}
	err = e.wake(ctx, a.pod)
	a.plans.refreshed = err == nil
	return err
}

// clearing reports whether the node will accept the pod once its terminating pods, and the holders of freed, have gone.
func (e *Extender) clearing(node string, a *attempt, request placement.Request, freed topology.Set) bool {
	prospect := e.state.Prospect(node, a.pod.UID, request.Priority)
	prospect.Free |= freed & prospect.Healthy
	return placement.Judge(prospect, request).Tier != placement.Refused
}

// cheapestPlan returns nil if there is none. The Eviction API refuses to break a disruption budget, so no plan does.
func (e *Extender) cheapestPlan(ctx context.Context, a *attempt, request placement.Request) (best *plan, err error) {
	var nodes []string
	for _, node := range a.refused {
		switch policy, _ := request.PolicyOn(e.state.View(node).Policy); {
		case !e.config.EvictFor.Covers(policy) || !e.state.CouldEvict(node, a.pod.UID, request):
		case e.clearing(node, a, request, 0):
			return &plan{node: node}, nil // as after a restart: the victims are on their way out already
		default:
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return nil, nil
	}
	budgets, err := e.budgets(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(nodes)
	for _, node := range nodes[:min(len(nodes), maxPlannedNodes)] {
		pods, err := e.podsOn(ctx, node)
		if err != nil {
			return nil, err
		}
		pods = slices.DeleteFunc(pods, func(victim *corev1.Pod) bool {
			return !mayEvict(a.pod, victim) || slices.Contains(a.history.immune, victim.UID)
		})
		eviction := e.evictionOf(node, pods, budgets)
		victims, cost, ok := eviction.Victims(e.state.Prospect(node, a.pod.UID, request.Priority), request)
		if ok && cost.Violations == 0 && (best == nil || cost.Compare(best.cost) < 0) {
			best = &plan{node: node, victims: pick(pods, victims), cost: cost}
			for _, i := range victims {
				best.freed |= eviction.Tenants[i].GPUs
			}
		}
	}
	return best, nil
}

// claim holds the node for the pod, unless kube-scheduler has tried the pod again or is preempting for it.
func (e *Extender) claim(a *attempt, request placement.Request, node string) bool {
	e.deciding.Lock()
	defer e.deciding.Unlock()
	if e.attempts.get(a.pod.UID) != a || a.preempting.Load() || e.state.Nominated(a.pod.UID).Pending {
		return false
	}
	e.state.Nominate(a.pod.UID, request, node, time.Now().Add(holdTime))
	return true
}

// carryOut holds the node, and evicts only after it has seen that the pod still waits, that every victim
// may go, and that the plan still frees a set.
func (e *Extender) carryOut(ctx context.Context, a *attempt, request placement.Request, p plan) (err error) {
	pod := a.pod
	if !e.claim(a, request, p.node) {
		return nil
	}
	defer func() {
		if err != nil {
			e.state.Withdraw(pod.UID)
		}
	}()
	var now corev1.Pod
	if err := e.api.Client.Get(ctx, client.ObjectKeyFromObject(pod), &now); err != nil {
		return err
	}
	for _, victim := range p.victims {
		if err := e.evict(ctx, victim, metav1.DryRunAll); err != nil {
			// A spent budget may be filled again, and the next plan will see whether it is.
			if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !apierrors.IsTooManyRequests(err) {
				a.history.immune, a.plans.notBefore = append(a.history.immune, victim.UID), time.Time{}
			}
			return err
		}
	}
	if now.UID != pod.UID || now.Spec.NodeName != "" || now.DeletionTimestamp != nil || !e.clearing(p.node, a, request, p.freed) {
		return errors.New("the pod or the node has changed since the plan was made")
	}

	var evicted []string
	for _, victim := range p.victims {
		if err = e.evict(ctx, victim); err != nil {
			break
		}
		evicted = append(evicted, client.ObjectKeyFromObject(victim).String())
		e.api.Events.Event(victim, corev1.EventTypeWarning, names.ReasonEvicted,
			fmt.Sprintf("Evicted to free %d NVLinked GPUs on %s for pod %s, which has a higher priority", request.GPUs, p.node, client.ObjectKeyFromObject(pod)))
	}
	if len(evicted) > 0 {
		a.history.rounds++
		e.api.Events.Event(pod, corev1.EventTypeNormal, names.ReasonEvicting,
			fmt.Sprintf("Evicted %s to free %d NVLinked GPUs on %s", strings.Join(evicted, ", "), request.GPUs, p.node))
	}
	return err
}

func (e *Extender) evict(ctx context.Context, victim *corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: victim.Namespace, Name: victim.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &victim.UID}, DryRun: dryRun},
	}
	if err := e.api.Client.SubResource("eviction").Create(ctx, podReference(victim), eviction); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("evicting %s: %w", client.ObjectKeyFromObject(victim), err)
	}
	return nil
}

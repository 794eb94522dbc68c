package extender

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// parallelNodes limits the reads for one preemption, which may be about a hundred nodes or more.
const parallelNodes = 8

// preempt replaces kube-scheduler's victims, which it picks by count, with those that free a set that the pod accepts.
// Nothing checks them afterwards. A node is left out in any doubt, since then nobody dies there.
func (e *Extender) preempt(ctx context.Context, args extenderv1.ExtenderPreemptionArgs) (extenderv1.ExtenderPreemptionResult, error) {
	result := extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{}}
	proposals, err := proposalsOf(args)
	if err != nil {
		return result, err
	}
	pod := args.Pod
	if !e.places(pod) {
		result.NodeNameToMetaVictims = proposals
		return result, nil
	}
	request, err := e.state.Request(pod, e.config.Defaults, e.attempts.turnedAway(pod))
	if err != nil || e.Ready() != nil {
		return result, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	budgets, err := e.budgets(ctx)
	if err != nil {
		slog.Warn("not preempting", "pod", pod.Name, "error", err)
		return result, nil
	}

	var mu sync.Mutex
	var nodes errgroup.Group
	nodes.SetLimit(parallelNodes)
	for node, proposal := range proposals {
		nodes.Go(func() error {
			victims, err := e.preemptOn(ctx, node, pod, request, proposal, budgets)
			if victims != nil && len(victims.Pods) > 0 {
				mu.Lock()
				defer mu.Unlock()
				result.NodeNameToMetaVictims[node] = victims
			}
			return err
		})
	}
	if err := nodes.Wait(); err != nil {
		slog.Warn("not preempting on some nodes", "pod", pod.Name, "error", err)
	}
	e.deciding.Lock()
	defer e.deciding.Unlock()
	if e.state.Nominated(pod.UID).Ours {
		clear(result.NodeNameToMetaVictims)
	} else if last := e.attempts.get(pod.UID); last != nil && len(result.NodeNameToMetaVictims) > 0 {
		last.preempting.Store(true)
	}
	return result, nil
}

// proposalsOf checks the arguments, and returns kube-scheduler's victims by UID.
func proposalsOf(args extenderv1.ExtenderPreemptionArgs) (map[string]*extenderv1.MetaVictims, error) {
	if args.Pod == nil {
		return nil, errors.New("the request has no Pod")
	}
	proposals := map[string]*extenderv1.MetaVictims{}
	maps.Copy(proposals, args.NodeNameToMetaVictims)
	for node, victims := range args.NodeNameToVictims {
		if victims == nil || slices.Contains(victims.Pods, nil) {
			return nil, errors.New("the request has a null victim")
		}
		proposals[node] = metaVictims(victims.Pods, int(victims.NumPDBViolations))
	}
	for _, victims := range proposals {
		if victims == nil || slices.Contains(victims.Pods, nil) {
			return nil, errors.New("the request has a null victim")
		}
	}
	return proposals, nil
}

func metaVictims(pods []*corev1.Pod, violations int) *extenderv1.MetaVictims {
	victims := &extenderv1.MetaVictims{NumPDBViolations: int64(violations)}
	for _, pod := range pods {
		victims.Pods = append(victims.Pods, &extenderv1.MetaPod{UID: string(pod.UID)})
	}
	return victims
}

func (e *Extender) preemptOn(ctx context.Context, node string, pod *corev1.Pod, request placement.Request,
	proposal *extenderv1.MetaVictims, budgets []policyv1.PodDisruptionBudget,
) (*extenderv1.MetaVictims, error) {
	prospect := e.state.Prospect(node, pod.UID, request.Priority)
	switch policy, _ := request.PolicyOn(prospect.Policy); {
	case prospect.Allocator == nil && placement.Judge(prospect, request).Tier != placement.Refused:
		return proposal, nil // another plugin's node, where any GPUs will do
	case prospect.Allocator == nil:
		return nil, nil
	case len(proposal.Pods) == 0 && !e.config.EvictFor.Covers(policy):
		return nil, nil // newer schedulers also ask where the pod fits by count
	}

	all, err := e.podsOn(ctx, node)
	if err != nil {
		return nil, err
	}
	isProposed := func(p *corev1.Pod) bool {
		return slices.ContainsFunc(proposal.Pods, func(victim *extenderv1.MetaPod) bool { return victim.UID == string(p.UID) })
	}
	r := room{pod: pod, spare: e.state.Allocatable(node)}
	for _, other := range all {
		switch {
		case isProposed(other):
			r.proposed, r.pods = append(r.proposed, len(r.pods)), append(r.pods, other)
		case mayEvict(pod, other):
			r.pods = append(r.pods, other)
		default:
			gpupod.Subtract(r.spare, gpupod.Requests(other))
		}
	}
	eviction := e.evictionOf(node, r.pods, budgets)
	eviction.Complete = r.complete
	chosen, cost, _ := eviction.Victims(prospect, request)

	// kube-scheduler compares nodes by their first victim.
	victims := pick(r.pods, chosen)
	slices.SortStableFunc(victims, byFallingPriority)
	return metaVictims(victims, cost.Violations), nil
}

func byFallingPriority(a, b *corev1.Pod) int {
	return cmp.Compare(schedulinghelper.PodPriority(b), schedulinghelper.PodPriority(a))
}

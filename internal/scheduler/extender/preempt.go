package extender

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

type (
	preemptionArgs   = extenderv1.ExtenderPreemptionArgs
	preemptionResult = extenderv1.ExtenderPreemptionResult
)

// preempt replaces kube-scheduler's candidates with the best victims of the whole cluster.
func (e *Extender) preempt(ctx context.Context, args preemptionArgs) (preemptionResult, error) {
	result := preemptionResult{NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{}}
	proposals, err := proposalsOf(args)
	if err != nil {
		return result, err
	}
	if pod, err := e.read(ctx, args.Pod); err != nil {
		proposals = nil
	} else if pod != nil && pod.GPUs > 0 {
		proposals = e.correct(pod, proposals)
	} else if pod != nil {
		s := e.cache.Snapshot()
		maps.DeleteFunc(proposals, func(node string, _ plan.Preemption) bool {
			return !placement.VerdictForUnmanaged(s, pod, s.Node(node)).Fits()
		})
	}
	for node, preemption := range proposals {
		victims := &extenderv1.MetaVictims{NumPDBViolations: int64(preemption.Violations)}
		for _, id := range preemption.Victims {
			victims.Pods = append(victims.Pods, &extenderv1.MetaPod{UID: string(id)})
		}
		result.NodeNameToMetaVictims[node] = victims
	}
	return result, nil
}

func (e *Extender) correct(pod *snapshot.Pod, proposals map[string]plan.Preemption) map[string]plan.Preemption {
	cycle := e.cache.CycleOf(pod)
	corrected, outcome := plan.Preempt(cycle, proposals)
	// Only one of kube-scheduler and the controller may have victims for a pod. The cache's lock decides who was first.
	e.cache.UpdateAsked(cycle.Pod, func(p *snapshot.Pending) {
		if p.Nomination.Ours() {
			corrected = nil
		}
		if len(corrected) > 0 {
			p.Preempting = time.Now()
			p.VictimsFor = outcome.VictimsFor
		}
		p.VictimsWithheld = outcome.Withheld
	})
	return corrected
}

// proposalsOf checks the arguments, and returns kube-scheduler's victims on each node.
func proposalsOf(args preemptionArgs) (map[string]plan.Preemption, error) {
	if args.Pod == nil {
		return nil, errors.New("the request has no Pod")
	}
	proposals, errNull := map[string]plan.Preemption{}, errors.New("the request has a null victim")
	for node, victims := range args.NodeNameToMetaVictims {
		if victims == nil || slices.Contains(victims.Pods, nil) {
			return nil, errNull
		}
		proposal := plan.Preemption{Violations: int(victims.NumPDBViolations)}
		for _, pod := range victims.Pods {
			proposal.Victims = append(proposal.Victims, snapshot.PodID(pod.UID))
		}
		proposals[node] = proposal
	}
	for node, victims := range args.NodeNameToVictims {
		if victims == nil || slices.Contains(victims.Pods, nil) {
			return nil, errNull
		}
		proposal := plan.Preemption{Violations: int(victims.NumPDBViolations)}
		for _, pod := range victims.Pods {
			proposal.Victims = append(proposal.Victims, snapshot.PodID(pod.UID))
		}
		proposals[node] = proposal
	}
	return proposals, nil
}

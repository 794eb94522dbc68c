package extender

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
)

// maxNeedlessReasons limits the refusals that are explained when another node fits. kube-scheduler shows reasons only
// for a pod that finds no node, and thousands of them would take longer to send than the rest of the call.
const maxNeedlessReasons = 64

const requireWouldEvict = "; with " + names.PolicyAnnotation + "=require it would evict pods of lower priority here"

// filter answers in the form in which it was asked: with names, or with whole nodes.
func (e *Extender) filter(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.ExtenderFilterResult, error) {
	result := extenderv1.ExtenderFilterResult{
		FailedNodes: extenderv1.FailedNodesMap{}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{},
	}
	asked, err := nodeNames(args)
	if err != nil {
		return result, err
	}
	if !e.places(args.Pod) {
		forget := func(p *placement.Pending) { p.Attempt, p.Inherited = nil, false }
		e.cache.Update(placement.PodID(args.Pod.UID), forget)
		result.Nodes, result.NodeNames = args.Nodes, args.NodeNames
		return result, nil
	}
	if err := e.cache.Ready(); err != nil {
		result.Error = names.MessagePrefix + err.Error() // an error is retried after a back-off; a refusal is not
		return result, nil
	}

	cycle := e.cache.Cycle(args.Pod)
	nodes := cycle.Snapshot.Lookup(asked)
	verdicts := cycle.Filter(nodes)
	attempt := cycle.Attempt(asked, verdicts)
	e.cache.Record(attempt)

	reasons, wouldEvict := maxNeedlessReasons, plan.RequireWouldEvict(cycle)
	if attempt.Refused() {
		reasons = len(nodes)
	}
	for i, verdict := range verdicts {
		switch {
		case verdict.Fits(), len(result.FailedNodes)+len(result.FailedAndUnresolvableNodes) >= reasons:
		case verdict.Permanent:
			result.FailedAndUnresolvableNodes[asked[i]] = names.MessagePrefix + verdict.Reason
		case wouldEvict(nodes[i]):
			result.FailedNodes[asked[i]] = names.MessagePrefix + verdict.Reason + requireWouldEvict
		default:
			result.FailedNodes[asked[i]] = names.MessagePrefix + verdict.Reason
		}
	}
	if args.NodeNames != nil {
		result.NodeNames = new(fitting(asked, verdicts))
	} else {
		result.Nodes = &corev1.NodeList{Items: fitting(args.Nodes.Items, verdicts)}
	}
	return result, nil
}

func fitting[T string | corev1.Node](nodes []T, verdicts []*placement.Verdict) []T {
	fit := make([]T, 0, len(nodes))
	for i, verdict := range verdicts {
		if verdict.Fits() {
			fit = append(fit, nodes[i])
		}
	}
	return fit
}

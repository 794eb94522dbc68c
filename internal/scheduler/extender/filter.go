package extender

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/queue"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// maxNeedlessReasons limits the refusals that are explained when another node fits. kube-scheduler shows reasons only
// for a pod that finds no node, and thousands of them would take longer to send than the rest of the call.
const maxNeedlessReasons = 64

// filter answers in the form in which it was asked: with names, or with whole nodes.
func (e *Extender) filter(
	ctx context.Context, args extenderv1.ExtenderArgs,
) (extenderv1.ExtenderFilterResult, error) {
	result := extenderv1.ExtenderFilterResult{
		FailedNodes: extenderv1.FailedNodesMap{}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{},
	}
	asked, err := nodeNames(args)
	if err != nil {
		return result, err
	}
	pod, err := e.read(ctx, args.Pod)
	if pod == nil {
		queue.ForgetAttempt(e.cache, snapshot.PodID(args.Pod.UID))
		result.Nodes, result.NodeNames = args.Nodes, args.NodeNames
		return result, nil
	}
	if err != nil {
		result.Error = names.MessagePrefix + err.Error() // an error is retried after a back-off; a refusal is not
		return result, nil
	}

	var verdicts []*placement.Verdict
	if pod.GPUs == 0 {
		verdicts = e.filterUnmanaged(&result, pod, asked)
	} else {
		if pod.Gang != nil && e.ReadSize != nil {
			e.ReadSize(ctx, *pod.Gang)
		}
		cycle, nodes, decided := e.attempt(pod, asked)
		addReasons(&result, cycle, args.Pod.Status.NominatedNodeName, asked, nodes, decided)
		verdicts = decided
	}
	if args.NodeNames != nil {
		result.NodeNames = new(fitting(asked, verdicts))
	} else {
		result.Nodes = &corev1.NodeList{Items: fitting(args.Nodes.Items, verdicts)}
	}
	return result, nil
}

// filterUnmanaged is for a pod whose GPUs kube-scheduler chooses. It has no place in the queue, so nothing is recorded.
func (e *Extender) filterUnmanaged(
	result *extenderv1.ExtenderFilterResult, pod *snapshot.Pod, asked []string,
) (verdicts []*placement.Verdict) {
	if pod.UnmanagedClaims.Takes {
		e.planFor(asked...)
	}
	s := e.cache.Snapshot()
	for i, n := range s.Lookup(asked) {
		verdict := placement.VerdictForUnmanaged(s, pod, n)
		if verdicts = append(verdicts, verdict); !verdict.Fits() {
			result.FailedAndUnresolvableNodes[asked[i]] = names.MessagePrefix + verdict.Reason
		}
	}
	return verdicts
}

// attempt decides on the named nodes, and records the outcome.
func (e *Extender) attempt(
	pod *snapshot.Pod, asked []string,
) (*placement.Cycle, []*snapshot.Node, []*placement.Verdict) {
	for planned := false; ; planned = true {
		cycle := e.cache.CycleOf(pod)
		nodes := cycle.Snapshot.Lookup(asked)
		verdicts := cycle.Answer(nodes)
		e.openUncounted(cycle, nodes, verdicts)
		if planned || !cycle.NeedsPlan(nodes, verdicts) {
			queue.RecordAttempt(e.cache, cycle.Attempt(nodes, verdicts))
			return cycle, nodes, verdicts
		}
		e.replan()
	}
}

func addReasons(
	result *extenderv1.ExtenderFilterResult, c *placement.Cycle,
	nominated string, asked []string, nodes []*snapshot.Node, verdicts []*placement.Verdict,
) {
	reasons, wouldEvict := len(nodes), disruption.RequireWouldEvict(c)
	anyFits := slices.ContainsFunc(verdicts, (*placement.Verdict).Fits)
	if anyFits {
		reasons = maxNeedlessReasons
	}
	// kube-scheduler finds no victims where a pod fits by count. If it has pods to choose from there, it says so
	// in a text that differs each time, and then retries the pod for ever. So it is told not to look. The pod's
	// nominated node is left open, or it would give that up while its victims are still leaving.
	hasVictims := func(n *snapshot.Node) bool { return n.HasPodBelow(c.Pod.Priority) }
	futile := !anyFits && slices.ContainsFunc(nodes, hasVictims)
	for i, verdict := range verdicts {
		if verdict.Fits() || len(result.FailedNodes)+len(result.FailedAndUnresolvableNodes) >= reasons {
			continue
		}
		failed, reason := result.FailedNodes, names.MessagePrefix+verdict.Reason
		if verdict.Unresolvable || futile && asked[i] != nominated {
			failed = result.FailedAndUnresolvableNodes
		}
		if !verdict.Unresolvable && wouldEvict(nodes[i]) {
			reason += "; " + disruption.RequireHint
		}
		failed[asked[i]] = reason
	}
}

// fitting overwrites the nodes with those that fit.
func fitting[T string | corev1.Node](nodes []T, verdicts []*placement.Verdict) []T {
	fit := nodes[:0]
	for i, verdict := range verdicts {
		if verdict.Fits() {
			fit = append(fit, nodes[i])
		}
	}
	return fit
}

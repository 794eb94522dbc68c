package extender

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// maxNeedlessReasons limits the refusals that are explained when another node is accepted. kube-scheduler shows
// reasons only for a pod that finds no node, and thousands of them would take longer to send than the rest of the call.
const maxNeedlessReasons = 64

// filter answers in the form in which it was asked: with names, or with whole nodes.
func (e *Extender) filter(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.ExtenderFilterResult, error) {
	nodes, err := nodeNames(args)
	if err != nil {
		return extenderv1.ExtenderFilterResult{}, err
	}
	result := extenderv1.ExtenderFilterResult{FailedNodes: extenderv1.FailedNodesMap{}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{}}
	if !e.places(args.Pod) {
		e.attempts.drop(e.attempts.get(args.Pod.UID))
		result.Nodes, result.NodeNames = args.Nodes, args.NodeNames
		return result, nil
	}
	if err := e.Ready(); err != nil {
		result.Error = names.MessagePrefix + err.Error() // an error is retried after a back-off; a refusal is not
		return result, nil
	}

	request, verdicts := e.attempt(args.Pod, nodes)
	accepted, reasons := make([]string, 0, len(nodes)), len(nodes)
	if slices.ContainsFunc(verdicts, accepts) {
		reasons = maxNeedlessReasons
	}
	for i, verdict := range verdicts {
		switch {
		case accepts(verdict):
			accepted = append(accepted, nodes[i])
		case len(result.FailedNodes)+len(result.FailedAndUnresolvableNodes) >= reasons:
		case verdict.Permanent:
			result.FailedAndUnresolvableNodes[nodes[i]] = names.MessagePrefix + verdict.Reason
		case e.requireWouldEvict(args.Pod, request, nodes[i]):
			result.FailedNodes[nodes[i]] = fmt.Sprintf("%s%s; with %s=require it would evict pods of lower priority here", names.MessagePrefix, verdict.Reason, names.PolicyAnnotation)
		default:
			result.FailedNodes[nodes[i]] = names.MessagePrefix + verdict.Reason
		}
	}
	if args.NodeNames != nil {
		result.NodeNames = &accepted
		return result, nil
	}
	result.Nodes = &corev1.NodeList{Items: args.Nodes.Items[:0]}
	for i, verdict := range verdicts {
		if accepts(verdict) {
			result.Nodes.Items = append(result.Nodes.Items, args.Nodes.Items[i])
		}
	}
	return result, nil
}

func accepts(v *placement.Verdict) bool { return v.Tier != placement.Refused }

// attempt judges the nodes, and remembers the outcome for bind and for the waker.
func (e *Extender) attempt(pod *corev1.Pod, nodes []string) (placement.Request, []*placement.Verdict) {
	next := &attempt{pod: pod, at: time.Now(), turnedAway: e.attempts.turnedAway(pod)}
	defer e.attempts.put(next)

	request, err := e.state.Request(pod, e.config.Defaults, next.turnedAway)
	if err != nil {
		// Only an edit helps, and kube-scheduler retries a pod that was edited.
		return request, slices.Repeat([]*placement.Verdict{{Reason: "correct the pod's " + err.Error(), Permanent: true}}, len(nodes))
	}
	next.groupNodes = e.state.GroupNodes(pod.UID, request)
	verdicts := e.state.Judge(pod.UID, request, nodes)
	if slices.ContainsFunc(verdicts, accepts) {
		next.nodes, next.verdicts = nodes, verdicts
		return request, verdicts
	}
	next.refused = nodes
	next.wantsLinks = slices.ContainsFunc(verdicts, func(v *placement.Verdict) bool { return v.Unlinked })
	if next.turnedAway.IsZero() {
		next.turnedAway = next.at
	}
	return request, verdicts
}

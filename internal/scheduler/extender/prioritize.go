package extender

import (
	"context"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// prioritize judges the nodes anew, because binds may have reserved GPUs since filter.
func (e *Extender) prioritize(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.HostPriorityList, error) {
	nodes, err := nodeNames(args)
	if err != nil {
		return nil, err
	}
	scores := make([]int64, len(nodes))
	if e.places(args.Pod) && e.Ready() == nil {
		request, verdicts := e.attempt(args.Pod, nodes)
		standings := e.state.Standings(args.Pod.UID, request, nodes, verdicts)
		scores = placement.Scores(verdicts, standings, e.config.LossWeight)
	}
	priorities := make(extenderv1.HostPriorityList, len(nodes))
	for i, node := range nodes {
		priorities[i] = extenderv1.HostPriority{Host: node, Score: scores[i]}
	}
	return priorities, nil
}

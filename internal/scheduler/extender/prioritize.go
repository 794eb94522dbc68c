package extender

import (
	"context"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

// prioritize filters the nodes anew, because binds may have taken GPUs since filter.
func (e *Extender) prioritize(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.HostPriorityList, error) {
	asked, err := nodeNames(args)
	if err != nil {
		return nil, err
	}
	priorities := make(extenderv1.HostPriorityList, len(asked))
	for i, name := range asked {
		priorities[i].Host = name
	}
	if !e.places(args.Pod) || e.cache.Ready() != nil {
		return priorities, nil
	}
	cycle, nodes, verdicts := e.attempt(args.Pod, asked)
	for i, score := range cycle.Score(nodes, verdicts) {
		priorities[i].Score = score
	}
	return priorities, nil
}

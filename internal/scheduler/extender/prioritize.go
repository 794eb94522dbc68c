package extender

import (
	"context"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

// prioritize filters the nodes anew, because binds may have taken GPUs since filter.
func (e *Extender) prioritize(ctx context.Context, args extenderv1.ExtenderArgs) (extenderv1.HostPriorityList, error) {
	asked, err := nodeNames(args)
	if err != nil {
		return nil, err
	}
	priorities := make(extenderv1.HostPriorityList, len(asked))
	for i, name := range asked {
		priorities[i].Host = name
	}
	pod, err := e.read(ctx, args.Pod)
	if pod == nil || err != nil || pod.GPUs == 0 {
		return priorities, nil
	}
	cycle, nodes, verdicts := e.attempt(pod, asked)
	for i, score := range cycle.Score(nodes, verdicts) {
		priorities[i].Score = score
	}
	return priorities, nil
}

package cli

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// advice tries the changes that a user could make, and names those that would start the pod.
func (s *snapshot) advice(pod *corev1.Pod, request placement.Request, defaults cluster.Defaults, doc *explainDoc) (advice []string) {
	best := func(p *corev1.Pod, r placement.Request) (tier placement.Tier) {
		for _, v := range s.judge(p, r) {
			tier = max(tier, v.Tier)
		}
		return tier
	}
	if slices.ContainsFunc(doc.Nodes, func(v verdictDoc) bool { return len(v.InTheWay) > 0 && v.Short == "" }) {
		advice = append(advice, "Wait: it starts when the pods in its way on one node have ended.")
	}
	if i := slices.IndexFunc(doc.Nodes, func(v verdictDoc) bool { return v.Short != "" }); i >= 0 {
		advice = append(advice, fmt.Sprintf("Ask for less %s: other pods leave too little of it on %s.", doc.Nodes[i].Short, doc.Nodes[i].Name))
	}

	impatient := request
	impatient.Policy = names.Prefer
	if tier := best(pod, impatient); tier != placement.Refused {
		how := "pass --policy prefer"
		if pod.Name != "" {
			how = fmt.Sprintf("kubectl annotate --overwrite -n %s pod/%s %s=prefer", pod.Namespace, pod.Name, names.PolicyAnnotation)
		}
		advice = append(advice, fmt.Sprintf("Start now on GPUs whose quality is %s: %s", tier, how))
		expired := request
		expired.Expired = true
		if best(pod, expired) != placement.Refused {
			advice = append(advice, maxWaitAdvice(pod, defaults))
		}
	}

	smaller := request
	smaller.Policy = names.Require
	for smaller.GPUs = min(request.GPUs-1, topology.MaxGPUs); smaller.GPUs > 0; smaller.GPUs-- {
		if best(withGPUs(pod, smaller.GPUs), smaller) == placement.Linked {
			return append(advice, fmt.Sprintf("Ask for fewer GPUs: a pod of %d could start linked now.", smaller.GPUs))
		}
	}
	if len(advice) == 0 {
		return []string{"No policy or smaller number of GPUs would start it now. See each node's reason."}
	}
	return advice
}

func maxWaitAdvice(pod *corev1.Pod, defaults cluster.Defaults) string {
	maxWait, _ := gpupod.MaxWait(pod, defaults.MaxWait)
	switch since := cluster.TurnedAway(pod); {
	case maxWait.IsSet && !since.IsZero():
		return fmt.Sprintf("Its max-wait of %s runs out at %s. It then takes those GPUs by itself.", maxWait.Limit, since.Add(maxWait.Limit).Format(time.RFC3339))
	case maxWait.IsSet:
		return fmt.Sprintf("After its max-wait of %s it takes those GPUs by itself.", maxWait.Limit)
	}
	return fmt.Sprintf("Take those GPUs only after a while: set the annotation %s, such as to 30m.", names.MaxWaitAnnotation)
}

// withGPUs returns a pod with the same needs, but for the number of GPUs.
func withGPUs(pod *corev1.Pod, size int) *corev1.Pod {
	requests := gpupod.Requests(pod)
	delete(requests, corev1.ResourcePods)
	requests[names.GPUResource] = *resource.NewQuantity(int64(size), resource.DecimalSI)
	pod = pod.DeepCopy()
	pod.Spec.InitContainers, pod.Spec.Overhead, pod.Spec.Resources = nil, nil, nil
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}
	return pod
}

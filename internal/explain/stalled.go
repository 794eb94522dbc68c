package explain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// startsWithin is how long a pod may take to get GPUs that are free for it: kube-scheduler's back-off, and our own time.
const startsWithin = 15 * time.Second

// Stall is a workload whose pods wait beside idle GPUs.
type Stall struct {
	// Pod is the one that has waited longest, and Waiting counts them all.
	Pod     *snapshot.Pod
	Waiting int
	Since   time.Time
	// Reason is what the extender or kube-scheduler has written to the pod.
	Reason string
	// Idle counts the GPUs without a holder, on the nodes that the pod's selectors and tolerations allow.
	Idle int
	// Nodes are those of them that have enough for the pod. Without any, the idle GPUs are scattered.
	Nodes []string
	// Down is true if the pod is a service's, and no pod of that service has a node.
	Down bool
}

// Stalls returns the workloads that wait although as many GPUs are idle as one of their pods asks for.
// The longest wait comes first.
func (c *Cluster) Stalls() []Stall {
	placed := map[snapshot.WorkloadID]bool{}
	for _, n := range c.Nodes {
		for _, h := range n.Holders {
			placed[h.Workload] = placed[h.Workload] || !h.Terminating
		}
	}
	var stalls []Stall
	for _, stall := range c.waitingWorkloads() {
		for _, n := range c.Nodes {
			idle := idleFor(stall.Pod, n)
			stall.Idle += idle
			if idle >= stall.Pod.GPUs {
				stall.Nodes = append(stall.Nodes, n.Name)
			}
		}
		stall.Down = stall.Pod.Service && stall.Pod.Workload != "" && !placed[stall.Pod.Workload]
		if stall.Idle >= stall.Pod.GPUs {
			stalls = append(stalls, stall)
		}
	}
	return stalls
}

// waitingWorkloads groups the GPU pods that have had time to start by their owners and shapes, the longest wait first.
// A pod with a scheduling gate does not wait for GPUs yet.
func (c *Cluster) waitingWorkloads() []Stall {
	var pods []Stall
	for _, object := range c.unscheduled {
		pod, need := c.cache.ReadClaims(object)
		pod.GPUs += c.asksAlone(need)
		since := waitsSince(object)
		if pod.GPUs > 0 && !pod.Gated && c.Snapshot.Now.Sub(since) >= startsWithin {
			pods = append(pods, Stall{Pod: pod, Since: since, Reason: reasonOf(object)})
		}
	}
	slices.SortFunc(pods, func(a, b Stall) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Pod.Key(), b.Pod.Key()))
	})

	type key struct {
		namespace, owner string
		shape            snapshot.ShapeID
	}
	var workloads []Stall
	places := map[key]int{}
	for _, stall := range pods {
		k := key{stall.Pod.Namespace, cmp.Or(stall.Pod.Owner, stall.Pod.Name), stall.Pod.Shape}
		if _, known := places[k]; !known {
			places[k] = len(workloads)
			workloads = append(workloads, stall)
		}
		workloads[places[k]].Waiting++
	}
	return workloads
}

// waitsSince returns when the pod first found no node or, if no scheduler has tried it, when it was created.
func waitsSince(pod *corev1.Pod) time.Time {
	if condition, tried := gpupod.Unschedulable(pod); tried {
		return condition.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

func reasonOf(pod *corev1.Pod) string {
	return cmp.Or(
		pod.Annotations[names.QueueAnnotation],
		gpupod.Condition(pod, corev1.PodScheduled).Message,
		"the scheduler "+pod.Spec.SchedulerName+" has not tried it",
	)
}

// idleFor counts the node's GPUs that have no holder, unless the node is not for the pod.
func idleFor(pod *snapshot.Pod, n *snapshot.Node) int {
	switch {
	case n.Fault != "", pod.Unmet != nil && pod.Unmet(n) != "":
		return 0
	case n.Allocator != nil:
		return n.Free.Len()
	}
	return max(0, int(n.Allocatable[names.GPUResource]-n.Requested[names.GPUResource]))
}

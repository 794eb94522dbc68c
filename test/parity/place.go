package parity

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// placingTaint keeps the schedulers from the pods that the stage binds itself.
var placingTaint = corev1.Taint{Key: "lab.invalid/placing", Effect: corev1.TaintEffectNoSchedule}

// place runs the workloads' pods on their GPUs. Their real controllers create them, for the play's scheduler.
func (s *Stage) place(workloads []Workload) {
	s.setPlacing(true)
	for _, w := range workloads {
		s.create(w)
	}
	for _, w := range workloads {
		for i, pod := range s.awaitPods(w) {
			s.bind(&pod, s.Nodes[w.node], w.sets[i])
		}
	}
	for _, w := range workloads {
		s.awaitPlaced(w)
	}
	s.setPlacing(false)
}

// setPlacing adds or removes the taint on all nodes, and waits until the scheduler knows.
func (s *Stage) setPlacing(placing bool) {
	last := s.taintAll(placing)

	// A scheduler that has seen the last change to a node has seen all earlier ones.
	s.until(func() error {
		ctx := s.T.Context()
		probe := lab.Pod("probe", 0, lab.Through(s.scheduler), lab.On(last))
		probe.Namespace = s.namespace
		s.must(s.Client.Create(ctx, probe))
		defer func() { s.must(s.Client.Delete(ctx, probe, client.GracePeriodSeconds(0))) }()
		if !placing {
			return s.cluster.AwaitBound(ctx, probe)
		}
		_, err := s.cluster.AwaitTurnedAway(ctx, probe, "untolerated taint")
		return err
	})
}

// taintAll returns the node that it changed last.
func (s *Stage) taintAll(placing bool) (last string) {
	isPlacing := func(taint corev1.Taint) bool { return taint == placingTaint }
	for _, name := range s.Nodes {
		s.must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			var node corev1.Node
			err := s.Client.Get(s.T.Context(), client.ObjectKey{Name: name}, &node)
			if err != nil {
				return err
			}
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isPlacing)
			if placing {
				node.Spec.Taints = append(node.Spec.Taints, placingTaint)
			}
			return s.Client.Update(s.T.Context(), &node)
		}))
		last = name
	}
	return last
}

// awaitPods waits until all of a workload's pods exist.
func (s *Stage) awaitPods(w Workload) []corev1.Pod {
	var pods corev1.PodList
	s.until(func() error {
		err := s.Client.List(s.T.Context(), &pods, client.MatchingLabels(w.labels()))
		if err == nil && len(pods.Items) != len(w.sets) {
			err = fmt.Errorf("%s has %d pods for %d sets of GPUs", w.name, len(pods.Items), len(w.sets))
		}
		return err
	})
	return pods.Items
}

// bind gives the pod its node and a promise of the GPUs, as the extender would.
func (s *Stage) bind(pod *corev1.Pod, node string, gpus topology.Set) {
	// If the scheduler's refusal came after the Binding, the pod would not be PodScheduled and its promise void.
	_, err := s.cluster.AwaitTurnedAway(s.T.Context(), pod, "untolerated taint")
	s.must(err)
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Name:        pod.Name,
			Annotations: map[string]string{names.GPUsAnnotation: strings.Join(uuidsOf(node, gpus), ",")},
		},
		Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}
	s.must(s.Client.SubResource("binding").Create(s.T.Context(), pod, binding))
	s.placed.Insert(pod.UID)
}

func uuidsOf(node string, gpus topology.Set) (uuids []string) {
	for i := range gpus.All() {
		uuids = append(uuids, inventory.MadeUpUUID(node, i))
	}
	return uuids
}

// awaitPlaced waits until the workload's pods run on the GPUs of their promises, and its budget counts them.
func (s *Stage) awaitPlaced(w Workload) {
	for _, pod := range s.awaitPods(w) {
		s.must(s.cluster.AwaitRunning(s.T.Context(), &pod))
		s.until(func() error { return s.checkHolds(&pod) })
	}
	if !w.guarded {
		return
	}
	s.until(func() error {
		var budget policyv1.PodDisruptionBudget
		err := s.Client.Get(s.T.Context(), client.ObjectKey{Name: w.name}, &budget)
		if err == nil && budget.Status.CurrentHealthy != w.pods {
			err = fmt.Errorf("the budget of %s counts %d pods", w.name, budget.Status.CurrentHealthy)
		}
		return err
	})
}

// checkHolds returns nil if the plugin has published that the pod holds the GPUs of its promise.
func (s *Stage) checkHolds(pod *corev1.Pod) error {
	var report v1alpha1.GPUTopology
	err := s.Client.Get(s.T.Context(), client.ObjectKey{Name: pod.Spec.NodeName}, &report)
	if err != nil {
		return err
	}
	want := strings.Split(pod.Annotations[names.GPUsAnnotation], ",")
	slices.Sort(want)
	for _, holder := range report.Status.Holders {
		if holder.UID == pod.UID && slices.Equal(slices.Sorted(slices.Values(holder.GPUs)), want) {
			return nil
		}
	}
	return fmt.Errorf("%s does not hold %v among %+v", pod.Name, want, report.Status.Holders)
}

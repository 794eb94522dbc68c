package parity

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Submit creates a workload, and waits until the scheduler has tried each of its pods.
func (s *Stage) Submit(w Workload) {
	s.T.Helper()
	s.create(w)
	s.Await(func(o Outcome) error {
		tried := o.created(w.name).where(func(f Fate) bool { return f.node != "" || f.turnedAway != "" })
		if len(tried) < int(w.pods) {
			return fmt.Errorf("%d pods of %s have been tried", len(tried), w.name)
		}
		return nil
	})
}

// AwaitStarted waits until so many of a workload's pods have started, besides the placed ones.
func (s *Stage) AwaitStarted(workload string, count int) {
	s.T.Helper()
	s.Await(startsSo(workload, count, "at all", func(Fate) bool { return true }))
}

// Scale sets the replicas of a Deployment.
func (s *Stage) Scale(name string, replicas int) {
	s.T.Helper()
	object := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.patch(s.T.Context(), object, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

// Update begins a rolling update of a Deployment.
func (s *Stage) Update(name string) {
	s.T.Helper()
	object := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	const patch = `{"spec":{"template":{"metadata":{"annotations":{"lab.invalid/updated":%q}}}}}`
	s.patch(s.T.Context(), object, fmt.Sprintf(patch, time.Now()))
}

// Cancel deletes a Job with its pods.
func (s *Stage) Cancel(name string) {
	s.T.Helper()
	object := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.must(s.Client.Delete(s.T.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Drain cordons a node until the play ends, and evicts the play's pods from it.
func (s *Stage) Drain(preset Preset) {
	s.T.Helper()
	ctx := s.T.Context()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Nodes[preset]}}
	s.patch(ctx, node, `{"spec":{"unschedulable":true}}`)
	s.T.Cleanup(func() { s.patch(context.WithoutCancel(ctx), node, `{"spec":{"unschedulable":false}}`) })

	var pods corev1.PodList
	s.must(s.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}))
	for _, pod := range pods.Items {
		s.drained.Insert(pod.UID)
		s.must(s.Client.SubResource("eviction").Create(ctx, &pod, &policyv1.Eviction{}))
	}
}

func (s *Stage) patch(ctx context.Context, object client.Object, patch string) {
	s.T.Helper()
	s.must(s.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

package parity

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// Stage is the namespace and the nodes of one play. Its methods end the test at an error.
type Stage struct {
	T *testing.T
	// Client works in the play's namespace.
	Client client.Client
	// Nodes has the nodes' names.
	Nodes map[Preset]string

	cluster   *lab.Cluster
	namespace string
	scheduler string
	recorder  *recorder
	workloads map[string]Workload
	// placed has the pods that ran before the action, and drained those that the action has evicted.
	placed  sets.Set[types.UID]
	drained sets.Set[types.UID]
}

func newStage(t *testing.T, cluster *lab.Cluster, nodes map[Preset]string, scheduler string) *Stage {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "parity-"}}
	lab.Must(t, cluster.Client.Create(t.Context(), namespace))
	s := &Stage{
		T:         t,
		Client:    client.NewNamespacedClient(cluster.Client, namespace.Name),
		Nodes:     nodes,
		cluster:   cluster,
		namespace: namespace.Name,
		scheduler: scheduler,
		recorder:  startRecorder(t.Context(), cluster.Clientset, namespace.Name),
		workloads: map[string]Workload{},
		placed:    sets.New[types.UID](),
		drained:   sets.New[types.UID](),
	}
	t.Cleanup(s.clear)

	// Where a controller would create the account, a pod that comes first is refused.
	s.ensure(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	for priority, value := range priorityValues {
		s.ensure(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: string(priority)}, Value: value})
	}
	return s
}

func (s *Stage) must(err error) {
	s.T.Helper()
	lab.Must(s.T, err)
}

func (s *Stage) until(check func() error) {
	s.T.Helper()
	s.must(lab.Until(s.T.Context(), check))
}

func (s *Stage) kubectl(args ...string) {
	s.T.Helper()
	s.cluster.MustKubectl(s.T, append(args, "--namespace="+s.namespace)...)
}

// ensure creates an object, unless it exists.
func (s *Stage) ensure(object client.Object) {
	s.T.Helper()
	s.must(client.IgnoreAlreadyExists(s.Client.Create(s.T.Context(), object)))
}

// create makes a workload's objects, and does not wait for its pods.
func (s *Stage) create(w Workload) {
	s.T.Helper()
	s.workloads[w.name] = w
	if w.queued {
		s.addQueue()
	}
	objects := w.controllers(s.scheduler)
	if w.guarded {
		objects = append(objects, w.budget())
	}
	for _, object := range objects {
		s.must(s.Client.Create(s.T.Context(), object))
	}
}

// Await waits until the outcome so far passes the check, and returns it.
func (s *Stage) Await(check func(Outcome) error) (outcome Outcome) {
	s.T.Helper()
	err := lab.Until(s.T.Context(), func() error {
		outcome = s.outcome()
		return check(outcome)
	})
	if err != nil {
		s.T.Fatalf("%v\nThe pods:%v", err, outcome)
	}
	return outcome
}

func (s *Stage) outcome() (outcome Outcome) {
	for _, seen := range s.recorder.records() {
		workload, known := s.workloads[seen.pod.Labels[workloadLabel]]
		if !known {
			continue
		}
		fate := seen.fate()
		fate.workload = workload
		fate.placed = s.placed.Has(seen.pod.UID)
		fate.victim = seen.disrupted && !s.drained.Has(seen.pod.UID)
		fate.node = s.presetOf(seen.pod.Spec.NodeName)
		outcome = append(outcome, fate)
	}
	return outcome
}

// presetOf returns the preset of a node, or the name of one that is not among Nodes.
func (s *Stage) presetOf(node string) Preset {
	for preset, name := range s.Nodes {
		if name == node {
			return preset
		}
	}
	return Preset(node)
}

// clear removes the play's workloads, and waits until their pods are gone.
func (s *Stage) clear() {
	ctx := context.WithoutCancel(s.T.Context())
	background := client.PropagationPolicy(metav1.DeletePropagationBackground)
	for _, kind := range []client.Object{
		&appsv1.Deployment{}, &appsv1.StatefulSet{}, &batchv1.Job{}, &policyv1.PodDisruptionBudget{},
	} {
		s.must(s.Client.DeleteAllOf(ctx, kind, background))
	}
	s.must(lab.Until(ctx, func() error {
		var pods corev1.PodList
		err := s.Client.List(ctx, &pods)
		if err == nil && len(pods.Items) > 0 {
			err = fmt.Errorf("the pod %s is not gone", pods.Items[0].Name)
		}
		return err
	}))
}

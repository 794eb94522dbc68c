package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// deployMovable makes a Deployment of pods like this one, and a budget that lets one go.
func deployMovable(t *testing.T, pod *corev1.Pod, replicas int32) {
	t.Helper()
	lab.Annotated(names.MovableAnnotation, "true")(pod)
	labels := map[string]string{"app": pod.Name}
	pod.Spec.RestartPolicy, pod.Spec.AutomountServiceAccountToken = corev1.RestartPolicyAlways, new(false)
	deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations}, Spec: pod.Spec,
		},
	}}
	deployment.Namespace, deployment.Name = pod.Namespace, pod.Name
	must(t, cluster.Client.Create(t.Context(), deployment))
	kubectl(t, "create", "poddisruptionbudget", pod.Name, "--selector=app="+pod.Name, "--max-unavailable=1")
}

// replicasOf waits until so many run, and no others are left.
func replicasOf(ctx context.Context, app string, count int) (pods []corev1.Pod, err error) {
	err = lab.Until(ctx, func() error {
		var list corev1.PodList
		err := cluster.Client.List(ctx, &list, client.MatchingLabels{"app": app})
		unsettled := func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		}
		if pods = list.Items; err == nil && (len(pods) != count || slices.ContainsFunc(pods, unsettled)) {
			err = fmt.Errorf("%d pods of %s have not settled", len(pods), app)
		}
		return err
	})
	return pods, err
}

func TestOneReplicaMovesForAPodOfFour(t *testing.T) {
	use(t, map[*node]string{first: "two-islands", second: "two-islands"})
	var fillers []*corev1.Pod
	for _, n := range []*node{first, second} {
		fillers = append(fillers, create(t, lab.Pod(n.name+"-left", 3, lab.Holding(n.name, 1, 2, 3))),
			create(t, lab.Pod(n.name+"-right", 3, lab.Holding(n.name, 5, 6, 7))))
	}
	for _, filler := range fillers {
		must(t, cluster.AwaitRunning(t.Context(), filler))
	}
	deployMovable(t, lab.Pod("small", 1, lab.Plain), 4)
	before, err := replicasOf(t.Context(), "small", 4)
	must(t, err)
	must(t, cluster.Remove(t.Context(), fillers...))

	large := lab.Pod("large", 4, lab.Plain)
	if gpus := run(t, large); gpus != left && gpus != right {
		t.Errorf("got GPUs %s", gpus)
	}
	after, err := replicasOf(t.Context(), "small", 4)
	must(t, err)
	taken, moved := map[string]topology.Set{large.Spec.NodeName: received(t, large, "main")}, 0
	for _, pod := range after {
		if !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			moved++
		}
		taken[pod.Spec.NodeName] |= received(t, &pod, "main")
	}
	if gpus := taken[first.name].Len() + taken[second.name].Len(); moved != 1 || gpus != 8 {
		t.Errorf("%d replicas have moved, and the containers see the GPUs %v", moved, taken)
	}
}

// soakMovers are Deployments of one replica, so that each rests by itself.
const soakMovers = 4

// startMovers leaves a movable pod in each of some islands.
func (s *soak) startMovers() {
	var fillers []*corev1.Pod
	for i := range soakMovers {
		filler := lab.Pod(fmt.Sprint("filler-", i), 3, lab.Holding(first.name, 4*i+1, 4*i+2, 4*i+3))
		fillers = append(fillers, create(s.t, filler))
	}
	for _, filler := range fillers {
		must(s.t, cluster.AwaitRunning(s.t.Context(), filler))
	}
	for i := range soakMovers {
		deployMovable(s.t, lab.Pod(fmt.Sprint("mover-", i), 1), 1)
		_, err := replicasOf(s.t.Context(), fmt.Sprint("mover-", i), 1)
		must(s.t, err)
	}
	must(s.t, cluster.Remove(s.t.Context(), fillers...))
}

// endMovers checks that each still runs, and that none was moved again and again.
func (s *soak) endMovers() {
	var events corev1.EventList
	must(s.t, cluster.Client.List(s.t.Context(), &events, client.MatchingFields{
		"reason": names.ReasonMoved, "involvedObject.kind": "Pod",
	}))
	for i := range soakMovers {
		app, moves := fmt.Sprint("mover-", i), 0
		for _, event := range events.Items {
			if strings.HasPrefix(event.InvolvedObject.Name, app) {
				moves++
			}
		}
		if moves > 2 {
			s.t.Errorf("%s was moved %d times", app, moves)
		}
		s.locked(func() { s.tally["moves"] += moves })
		kubectl(s.t, "rollout", "status", "deployment/"+app, "--timeout=90s")
		kubectl(s.t, "delete", "deployment", app, "--cascade=foreground")
	}
}

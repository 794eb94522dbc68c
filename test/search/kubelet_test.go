package search

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runKubelets starts the pods that were bound, and removes those that have stopped or done their work.
func (w *world) runKubelets() {
	var done []*pod
	for _, p := range w.pods {
		switch {
		case p.node == nil:
		case p.isTerminating():
			if w.reached(p.deletedAt.Add(p.workload.Stops)) {
				w.remove(p)
			}
		case p.Status.Phase == corev1.PodPending:
			update(w.cluster, &p.Pod, start)
		case w.hasDoneItsWork(p):
			done = append(done, p)
		}
	}
	for _, p := range done {
		p.workload.succeeded = append(p.workload.succeeded, p.index)
		w.remove(p)
	}
}

func start(object *corev1.Pod) {
	object.Status.Phase = corev1.PodRunning
	object.Status.StartTime = new(metav1.Now().Rfc3339Copy())
	setCondition(object, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
}

func (w *world) hasDoneItsWork(p *pod) bool {
	load := p.workload
	if !load.Kind.isGang() {
		return !load.Kind.isService() && w.reached(p.boundAt.Add(load.Runs))
	}
	members := where(load.pods, (*pod).isRunning)
	var wholeSince time.Time
	for _, member := range members {
		wholeSince = latest(wholeSince, member.boundAt)
	}
	return len(members) == load.Replicas && w.reached(wholeSince.Add(load.Runs))
}

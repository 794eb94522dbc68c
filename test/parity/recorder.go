package parity

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// victimReasons are those of the condition DisruptionTarget, after a preemption and after an eviction.
var victimReasons = []string{corev1.PodReasonPreemptionByScheduler, "EvictionByEvictionAPI"}

// recorder watches the pods of a namespace, and remembers them after they have gone.
type recorder struct {
	mu   sync.Mutex
	pods map[types.UID]*record
}

// record is a pod as it was last seen, and what its earlier states showed.
type record struct {
	pod       *corev1.Pod
	boundAt   time.Time
	started   bool
	disrupted bool
}

// startRecorder watches until the context ends.
func startRecorder(ctx context.Context, api kubernetes.Interface, namespace string) *recorder {
	r := &recorder{pods: map[types.UID]*record{}}
	core := api.CoreV1().RESTClient()
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(core, "pods", namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       daemon.Handler(r.see, r.see),
	})
	go informer.RunWithContext(ctx)
	return r
}

func (r *recorder) see(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.pods[pod.UID]
	if seen == nil {
		seen = &record{}
		r.pods[pod.UID] = seen
	}
	seen.pod = pod
	if pod.Spec.NodeName != "" && seen.boundAt.IsZero() {
		seen.boundAt = time.Now()
	}
	if pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded {
		seen.started = true
	}
	if slices.Contains(victimReasons, gpupod.Condition(pod, corev1.DisruptionTarget).Reason) {
		seen.disrupted = true
	}
}

func (r *recorder) records() (all []record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, seen := range r.pods {
		all = append(all, *seen)
	}
	return all
}

// fate returns as much as the pod itself tells.
func (r record) fate() Fate {
	fate := Fate{name: r.pod.Name, quality: r.pod.Annotations[names.QualityAnnotation], started: r.started}
	if !r.boundAt.IsZero() {
		fate.waited = r.boundAt.Sub(r.pod.CreationTimestamp.Time)
	}
	condition, unschedulable := gpupod.Unschedulable(r.pod)
	if unschedulable && r.pod.Status.NominatedNodeName == "" {
		fate.turnedAway = condition.Message
	}
	return fate
}

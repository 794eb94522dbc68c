package parity

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// workloadLabel has the name of a pod's workload.
const workloadLabel = "app"

type kind int

const (
	deployment kind = iota
	notebooks
	job
	indexedJob
)

// Priority names a PriorityClass.
type Priority string

// The priorities on either side of the default.
const (
	Low  Priority = "parity-low"
	High Priority = "parity-high"
)

var priorityValues = map[Priority]int32{Low: -10, High: 1000}

// Workload is a number of like pods under their controller. They run until stopped, unless they are [Brief].
type Workload struct {
	name    string
	kind    kind
	pods    int32
	gpus    int
	options []lab.PodOption
	guarded bool
	queued  bool
	// node and sets say where the pods of a placed workload run.
	node Preset
	sets []topology.Set
}

// Deployment returns one that is updated without a surge, as the manual advises.
func Deployment(name string, pods int32, gpus int) Workload {
	return Workload{name: name, kind: deployment, pods: pods, gpus: gpus}
}

// Notebooks returns so many StatefulSets, each with one pod of one GPU.
func Notebooks(name string, count int32) Workload {
	return Workload{name: name, kind: notebooks, pods: count, gpus: 1}
}

// Job returns one whose pods all run at once.
func Job(name string, pods int32, gpus int) Workload {
	return Workload{name: name, kind: job, pods: pods, gpus: gpus}
}

// IndexedJob is like [Job], with the completion mode Indexed.
func IndexedJob(name string, pods int32, gpus int) Workload {
	return Workload{name: name, kind: indexedJob, pods: pods, gpus: gpus}
}

// At places the pods on a node, each on one of the sets.
func (w Workload) At(node Preset, sets ...topology.Set) Workload {
	w.node = node
	w.sets = sets
	return w
}

// With changes the pods.
func (w Workload) With(options ...lab.PodOption) Workload {
	w.options = options
	return w
}

// Guarded adds a disruption budget that lets no pod go.
func (w Workload) Guarded() Workload {
	w.guarded = true
	return w
}

// Queued submits a Job through Kueue, which has to run in the cluster.
func (w Workload) Queued() Workload {
	w.queued = true
	return w
}

// Brief makes a pod end after two seconds.
func Brief(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"sleep", "2"} }

// OfPriority sets a pod's class.
func OfPriority(priority Priority) lab.PodOption {
	return func(pod *corev1.Pod) { pod.Spec.PriorityClassName = string(priority) }
}

func (w Workload) isService() bool { return w.kind == deployment || w.kind == notebooks }

// deadline returns the one that limits the wait of the workload's pods.
func (w Workload) deadline() Deadline {
	switch {
	case w.isService():
		return ServiceMaxWait
	case w.queued:
		return KueueMaxWait
	}
	return DefaultMaxWait
}

func (w Workload) labels() map[string]string { return map[string]string{workloadLabel: w.name} }

// template returns pods that name no scheduler. Unless they are for ours, the webhook leaves them to stock's.
func (w Workload) template(scheduler string, labels map[string]string) corev1.PodTemplateSpec {
	pod := lab.Pod("", w.gpus, lab.Plain)
	pod.Labels = maps.Clone(labels)
	pod.Spec.AutomountServiceAccountToken = new(false)
	// A pod on a lost node then terminates for longer than any limit that a scenario sees pass.
	pod.Spec.TerminationGracePeriodSeconds = new(int64(120))
	if w.isService() {
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	}
	if scheduler != names.Project {
		lab.Through(scheduler)(pod)
	}
	for _, option := range w.options {
		option(pod)
	}
	meta := metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: pod.Spec}
}

// controllers returns the objects that create the workload's pods.
func (w Workload) controllers(scheduler string) []client.Object {
	switch w.kind {
	case deployment:
		return []client.Object{w.asDeployment(scheduler)}
	case notebooks:
		return w.asStatefulSets(scheduler)
	default:
		return []client.Object{w.asJob(scheduler)}
	}
}

func (w Workload) asDeployment(scheduler string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &w.pods,
			Selector: &metav1.LabelSelector{MatchLabels: w.labels()},
			Template: w.template(scheduler, w.labels()),
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge:       new(intstr.FromInt32(0)),
				MaxUnavailable: new(intstr.FromInt32(1)),
			}},
		},
	}
}

func (w Workload) asStatefulSets(scheduler string) (sets []client.Object) {
	for i := range w.pods {
		name := fmt.Sprint(w.name, "-", i)
		labels := w.labels()
		labels["instance"] = name
		sets = append(sets, &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.StatefulSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: w.template(scheduler, labels),
			},
		})
	}
	return sets
}

func (w Workload) asJob(scheduler string) *batchv1.Job {
	object := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: batchv1.JobSpec{
			Completions: &w.pods,
			Parallelism: &w.pods,
			Template:    w.template(scheduler, w.labels()),
		},
	}
	if w.kind == indexedJob {
		object.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	}
	if w.queued {
		object.Labels = map[string]string{names.KueuePrefix + "queue-name": queueName}
	}
	return object
}

func (w Workload) budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: w.labels()},
			MinAvailable: new(intstr.FromInt32(w.pods)),
		},
	}
}

package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// judge finds out which sets Workloads should ask for.
type judge struct {
	snapshot *snapshot.Snapshot
	// flavorsOf returns the topology-aware ones that could give a Workload its GPUs.
	flavorsOf func(*workload) []*resourceFlavor
	// These remember what takes a look at every node, since many Workloads are alike.
	waits map[snapshot.ShapeID]bool
	fits  map[string]bool
}

func newJudge(s *snapshot.Snapshot, flavorsOf func(*workload) []*resourceFlavor) judge {
	return judge{s, flavorsOf, map[snapshot.ShapeID]bool{}, map[string]bool{}}
}

func (b *Bridge) flavorsOf(w *workload) (flavors []*resourceFlavor) {
	queue := b.clusterQueues.get("", b.localQueues.get(w.Namespace, w.Spec.QueueName).Spec.ClusterQueue)
	gpus := int64(0)
	for _, set := range w.Spec.PodSets {
		gpus += int64(set.least() * set.gpus())
	}
	for _, group := range queue.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			flavor := b.flavors.get("", quotas.Name)
			if flavor.Spec.TopologyName != "" && gpus > 0 && gpus <= queue.mostGPUs(quotas) {
				flavors = append(flavors, flavor)
			}
		}
	}
	return flavors
}

// needs has a kind for each pod set. Like a gang's, auto pods wait only if the cluster could link them all.
func (j judge) needs(w *workload) []names.SetKind {
	kinds := make([]names.SetKind, len(w.Spec.PodSets))
	if j.snapshot.PassThrough {
		return kinds
	}
	for _, flavor := range j.flavorsOf(w) {
		pods := make([]*snapshot.Pod, len(kinds))
		for i, set := range w.Spec.PodSets {
			pods[i] = j.podIn(w, set, flavor)
		}
		for i, pod := range pods {
			if pod == nil || pod.GPUs < 2 {
				continue
			}
			policy := cmp.Or(pod.Policy, j.snapshot.Policy)
			if policy == names.Require || j.waitsForLinks(pod) && j.allFit(w, pods) {
				kinds[i] = names.SetKind{Policy: policy, GPUs: pod.GPUs}
			}
		}
	}
	return kinds
}

func (j judge) waitsForLinks(pod *snapshot.Pod) bool {
	if _, known := j.waits[pod.Shape]; !known {
		newcomer := *pod
		newcomer.WaitingSince = time.Time{}
		j.waits[pod.Shape] = placement.NewCycle(j.snapshot, &newcomer).LinkedOnly()
	}
	// Only Kueue knows when it could first have admitted the Workload, so the clock runs from its creation.
	policy := placement.WaitPolicy{Settings: &j.snapshot.Settings, Pod: pod, CouldStartSince: pod.WaitingSince}
	return j.waits[pod.Shape] && policy.Decide(j.snapshot.Now).Fallback(j.snapshot.Now) == ""
}

func (j judge) allFit(w *workload, pods []*snapshot.Pod) bool {
	var all []*snapshot.Pod
	key := ""
	for i, set := range w.Spec.PodSets {
		if count := set.least(); pods[i] != nil {
			all, key = append(all, slices.Repeat(pods[i:i+1], count)...), fmt.Sprint(key, pods[i].Shape, count)
		}
	}
	if _, known := j.fits[key]; !known {
		j.fits[key] = plan.CouldLinkAll(j.snapshot, all)
	}
	return j.fits[key]
}

// podIn returns a pod of the set as Kueue would start it in a flavor. It is nil if we would not place that.
func (j judge) podIn(w *workload, set podSet, flavor *resourceFlavor) *snapshot.Pod {
	object := &corev1.Pod{ObjectMeta: set.Template.ObjectMeta, Spec: set.Template.Spec}
	spec, ours := &object.Spec, []string{"", corev1.DefaultSchedulerName, names.Project}
	if set.gpus() == 0 || !slices.Contains(ours, spec.SchedulerName) || !j.annotate(object, w) ||
		labels.Conflicts(spec.NodeSelector, flavor.Spec.NodeLabels) {
		return nil
	}
	object.Namespace, spec.Overhead = w.Namespace, nil
	spec.NodeSelector = labels.Merge(spec.NodeSelector, flavor.Spec.NodeLabels)
	spec.Tolerations = slices.Concat(spec.Tolerations, flavor.Spec.Tolerations)
	spec.InitContainers, spec.Containers = withRequests(spec.InitContainers), withRequests(spec.Containers)
	pod := gpupod.Read(object)
	pod.ID, pod.Gang, pod.WaitingSince = snapshot.PodID(w.UID), nil, w.CreationTimestamp.Time
	return pod
}

// annotate adds the policy and the max-wait where Kueue has made the template from a plain pod's spec alone.
// It returns false for replicas, which must not wait for each other, and while the pod is not known.
func (j judge) annotate(template *corev1.Pod, w *workload) bool {
	ofPods := false
	for _, owner := range w.OwnerReferences {
		if owner.Kind == "StatefulSet" || owner.Kind == "LeaderWorkerSet" {
			return false
		}
		ofPods = ofPods || owner.Kind == "Pod"
		if pod := j.snapshot.Pending.Get(snapshot.PodID(owner.UID)); pod != nil && pod.GPUs == gpupod.GPUs(template) {
			maxWait, _ := pod.MaxWait.MarshalText() // it cannot fail
			template.Annotations = map[string]string{
				names.PolicyAnnotation: string(pod.Policy), names.MaxWaitAnnotation: string(maxWait),
			}
			return pod.Workload == ""
		}
	}
	return !ofPods
}

// withRequests does what the API server does to a pod, and not to a template.
func withRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i, c := range containers {
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		containers[i].Resources.Requests = requests
	}
	return containers
}

package gpupod

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	jobs, podGroups = "jobs", "podgroups"
	podGroupVersion = "scheduling.x-k8s.io/v1alpha1"
)

// Gang returns nil if a pod of so many GPUs is in none. The error names an annotation that is wrong.
func Gang(pod *corev1.Pod, gpus int) (*snapshot.Membership, error) {
	size, err := names.ParseGangSize(pod.Annotations[names.GroupSizeAnnotation])
	group, within := pod.Labels[names.GroupLabel], pod.Annotations[names.GroupWithinAnnotation]
	var gang snapshot.Membership
	switch {
	case err != nil:
		return nil, inAnnotation(names.GroupSizeAnnotation, err)
	case size == 1, pod.Spec.SchedulingGroup != nil, pinnedByKueue(pod): // those two look after their own gangs
		return nil, nil
	case size > 1 && group != "":
		gang = snapshot.Membership{ID: snapshot.GangID("group/" + group), Size: size, Declared: true}
	case size > 1 && Job(pod) != nil:
		gang = snapshot.Membership{ID: snapshot.GangID(ownerID(Job(pod))), Size: size, Declared: true}
	case size > 1:
		return nil, inAnnotation(names.GroupSizeAnnotation, errors.New("it needs the label "+names.GroupLabel))
	default:
		gang = cmp.Or(declaredGang(pod), inferredGang(pod, gpus))
	}
	switch {
	case gang.ID == "" && within != "":
		return nil, inAnnotation(names.GroupWithinAnnotation, fmt.Errorf(
			"the pod is in no gang; give it the label %s and the annotation %s",
			names.GroupLabel, names.GroupSizeAnnotation))
	case gang.ID == "" || gang.Size == 1:
		return nil, nil
	}
	gang.ID, gang.Within = snapshot.GangID(pod.Namespace+"/")+gang.ID, within
	return &gang, nil
}

// declaredGang reads other projects' marks. A size that makes no sense is theirs to refuse, and gives no gang.
func declaredGang(pod *corev1.Pod) snapshot.Membership {
	sized := func(id, size string) snapshot.Membership {
		parsed, _ := names.ParseGangSize(size)
		return snapshot.Membership{ID: snapshot.GangID(id), Size: max(parsed, 1), Declared: true}
	}
	if key := pod.Labels[names.LeaderWorkerGroupLabel]; key != "" {
		return sized("leaderworkerset/"+key, pod.Annotations[names.LeaderWorkerSizeAnnotation])
	}
	if name := cmp.Or(pod.Labels[names.KueueGroupKey], pod.Annotations[names.KueueGroupKey]); name != "" {
		// Kueue also makes a StatefulSet one group, whose pods need not be of use only together.
		if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "StatefulSet" {
			return sized("kueue/"+name, pod.Annotations[names.KueueGroupSizeAnnotation])
		}
	}
	if name := pod.Labels[names.PodGroupLabel]; name != "" {
		source := snapshot.SizeSource{
			APIVersion: podGroupVersion, Resource: podGroups, Namespace: pod.Namespace, Name: name,
		}
		return snapshot.Membership{ID: snapshot.GangID("podgroup/" + name), Declared: true, Source: source}
	}
	return snapshot.Membership{}
}

// inferredGang goes by signs that the pods talk to each other. An Indexed Job without any is a sweep.
func inferredGang(pod *corev1.Pod, gpus int) snapshot.Membership {
	owner := metav1.GetControllerOfNoCopy(pod)
	talks := cmp.Or(pod.Spec.Subdomain, pod.Labels[names.GroupLabel],
		pod.Annotations[names.GroupWithinAnnotation], pod.Annotations[names.RDMAAnnotation]) != ""
	if owner == nil || gpus == 0 {
		return snapshot.Membership{}
	}
	id := ownerID(owner)
	source := snapshot.SizeSource{
		APIVersion: owner.APIVersion, Resource: strings.ToLower(owner.Kind) + "s",
		Namespace: pod.Namespace, Name: owner.Name, Jobs: 1,
	}
	_, indexed := pod.Annotations[batchv1.JobCompletionIndexAnnotation]
	switch isJob := owner.APIVersion == "batch/v1" && owner.Kind == "Job"; {
	case isJob && pod.Labels[names.ReplicatedJobLabel] != "":
		id = strings.Join([]string{
			"jobset", pod.Labels[names.JobSetLabel], pod.Labels[names.ReplicatedJobLabel],
			pod.Labels[names.JobSetUIDLabel], pod.Labels[names.JobSetAttemptLabel],
		}, "/")
		source.Jobs, _ = names.ParseGangSize(pod.Labels[names.ReplicatedJobReplicasLabel])
	case isJob && indexed && talks, isJob && admittedByKueue(pod):
	case strings.HasPrefix(owner.APIVersion, "kubeflow.org/"):
	default:
		return snapshot.Membership{}
	}
	_, followsLeader := pod.Annotations[names.JobSetExclusiveAnnotation]
	return snapshot.Membership{ID: snapshot.GangID(id), Source: source, AtOnce: !followsLeader}
}

func ownerID(owner *metav1.OwnerReference) string {
	return strings.ToLower(owner.Kind) + "/" + owner.Name + "/" + string(owner.UID)
}

// GangSize reads the object that a source names. It returns 1 if that makes no gang.
func GangSize(source snapshot.SizeSource, object *unstructured.Unstructured) (int, error) {
	var size int64
	var err error
	switch source.Resource {
	case jobs:
		size, err = jobSize(object, source.Jobs)
	case podGroups:
		size, _, err = unstructured.NestedInt64(object.Object, "spec", "minMember")
	default:
		size, err = kubeflowSize(object)
	}
	if size < 1 || size > names.MaxGangSize {
		size = 1
	}
	return int(size), err
}

// jobSize counts the pods that have yet to succeed, if they all run at once.
func jobSize(object *unstructured.Unstructured, copies int) (int64, error) {
	var job batchv1.Job
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job)
	parallelism := *cmp.Or(job.Spec.Parallelism, new(int32(1)))
	if completions := *cmp.Or(job.Spec.Completions, &parallelism); completions <= parallelism {
		return int64(copies)*int64(completions) - int64(job.Status.Succeeded), err
	}
	return 1, err
}

// kubeflowSize counts the replicas that ask for GPUs. An elastic job needs only the least that it names.
func kubeflowSize(object *unstructured.Unstructured) (size int64, err error) {
	spec, _, err := unstructured.NestedMap(object.Object, "spec")
	for field := range spec {
		if !strings.HasSuffix(field, "ReplicaSpecs") {
			continue
		}
		var roles map[string]struct {
			Replicas *int32                 `json:"replicas"`
			Template corev1.PodTemplateSpec `json:"template"`
		}
		given, _, _ := unstructured.NestedMap(spec, field)
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(given, &roles))
		for _, role := range roles {
			if GPUs(&corev1.Pod{Spec: role.Template.Spec}) > 0 {
				size += int64(*cmp.Or(role.Replicas, new(int32(1))))
			}
		}
	}
	if least, elastic, _ := unstructured.NestedInt64(spec, "elasticPolicy", "minReplicas"); elastic {
		size = min(size, least)
	}
	return size, err
}

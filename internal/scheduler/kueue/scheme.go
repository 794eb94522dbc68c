package kueue

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

var groupVersion = schema.FromAPIVersionAndKind(names.KueueVersion, "").GroupVersion()

// AddToScheme registers the kinds of Kueue's that the bridge reads.
func AddToScheme(scheme *runtime.Scheme) error {
	for kind, object := range map[string]runtime.Object{
		"Workload": &workload{}, "WorkloadList": &list[workload]{},
		"LocalQueue": &localQueue{}, "LocalQueueList": &list[localQueue]{},
		"ClusterQueue": &clusterQueue{}, "ClusterQueueList": &list[clusterQueue]{},
		"ResourceFlavor": &resourceFlavor{}, "ResourceFlavorList": &list[resourceFlavor]{},
	} {
		scheme.AddKnownTypeWithName(groupVersion.WithKind(kind), object)
	}
	metav1.AddToGroupVersion(scheme, groupVersion)
	return nil
}

// Watched returns the informers' settings for [New].
func Watched() daemon.Watched {
	return daemon.Watched{&workload{}: {Transform: daemon.Trim((*workload).trimmed)}}
}

// list is the API's list of any of those kinds.
type list[Item any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Item `json:"items"`
}

func (l *list[Item]) DeepCopyObject() runtime.Object     { return deepCopy(l) }
func (w *workload) DeepCopyObject() runtime.Object       { return deepCopy(w) }
func (q *localQueue) DeepCopyObject() runtime.Object     { return deepCopy(q) }
func (q *clusterQueue) DeepCopyObject() runtime.Object   { return deepCopy(q) }
func (f *resourceFlavor) DeepCopyObject() runtime.Object { return deepCopy(f) }

// deepCopy copies an object through the JSON that it came from. That is slow, but the bridge reads without copying.
func deepCopy[T any](object *T) *T {
	encoded, err := json.Marshal(object)
	utilruntime.Must(err)
	copied := new(T)
	utilruntime.Must(json.Unmarshal(encoded, copied))
	return copied
}

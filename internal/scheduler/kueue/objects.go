package kueue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// These types have the fields of Kueue's that are needed here. Its own would make all of Kueue a dependency.

type workload struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		QueueName string   `json:"queueName"`
		PodSets   []podSet `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type podSet struct {
	Name     string                 `json:"name"`
	Count    int                    `json:"count"`
	MinCount int                    `json:"minCount"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type localQueue struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		ClusterQueue string `json:"clusterQueue"`
	} `json:"spec"`
}

type clusterQueue struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		CohortName     string `json:"cohortName"`
		ResourceGroups []struct {
			Flavors []flavorQuotas `json:"flavors"`
		} `json:"resourceGroups"`
	} `json:"spec"`
}

type flavorQuotas struct {
	Name      string `json:"name"`
	Resources []struct {
		Name           string             `json:"name"`
		NominalQuota   resource.Quantity  `json:"nominalQuota"`
		BorrowingLimit *resource.Quantity `json:"borrowingLimit"`
	} `json:"resources"`
}

// mostGPUs is what one Workload could get of the flavor, if it may borrow all that it is allowed to.
func (q *clusterQueue) mostGPUs(flavor flavorQuotas) int64 {
	for _, quota := range flavor.Resources {
		switch {
		case quota.Name != names.GPUResource:
		case q.Spec.CohortName == "":
			return quota.NominalQuota.Value()
		case quota.BorrowingLimit == nil:
			return math.MaxInt64
		default:
			return quota.NominalQuota.Value() + quota.BorrowingLimit.Value()
		}
	}
	return 0
}

type resourceFlavor struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		NodeLabels   map[string]string   `json:"nodeLabels"`
		Tolerations  []corev1.Toleration `json:"tolerations"`
		TopologyName string              `json:"topologyName"`
	} `json:"spec"`
}

// reserved reports whether Kueue has chosen the Workload's nodes. Its pod sets cannot be changed then.
func (w *workload) reserved() bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, "QuotaReserved")
}

func (w *workload) finished() bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, "Finished")
}

// trim drops what is no longer needed of a Workload that has stopped waiting. Kueue keeps many of those.
func (w *workload) trim() {
	if w.ManagedFields, w.Annotations = nil, nil; !w.reserved() && !w.finished() {
		return
	}
	for i, set := range w.Spec.PodSets {
		w.Spec.PodSets[i].Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{Overhead: set.Template.Spec.Overhead}}
	}
}

// least is the number of pods with which the Workload can be admitted.
func (p podSet) least() int { return min(max(cmp.Or(p.MinCount, p.Count), 0), names.MaxGangSize) }

func (p podSet) gpus() int { return gpupod.GPUs(&corev1.Pod{Spec: p.Template.Spec}) }

// asks returns the kind of set that each of the pods asks Kueue for, if any.
func (p podSet) asks() names.SetKind {
	for name := range p.Template.Spec.Overhead {
		if kind := names.SetKindOf(string(name)); kind.GPUs > 0 {
			return kind
		}
	}
	return names.SetKind{}
}

func resourceOf(plural string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(names.KueueVersion, "").GroupVersion().WithResource(plural)
}

// watched is the objects of one kind. It stays empty for as long as Kueue is not installed.
type watched[T any] struct {
	toolscache.Controller
	store   toolscache.Store
	changes *atomic.Int64
}

func watch[T any, Object interface {
	*T
	client.Object
}](api dynamic.Interface, plural string, trim func(Object)) watched[T] {
	objects, changes := api.Resource(resourceOf(plural)), &atomic.Int64{}
	count := func(Object) { changes.Add(1) }
	store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: &toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list, err := objects.List(ctx, options)
				if apierrors.IsNotFound(err) {
					err = fmt.Errorf("there are no %s in %s; is Kueue installed?", plural, names.KueueVersion)
				}
				return list, err
			},
			WatchFuncWithContext: objects.Watch,
		},
		ObjectType: &unstructured.Unstructured{},
		Handler:    daemon.Handler(count, count),
		Transform: daemon.Trim(func(whole *unstructured.Unstructured) Object {
			object := Object(new(T))
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, object); err != nil {
				slog.Warn("reading one of Kueue's "+plural, "name", whole.GetName(), "error", err)
			}
			trim(object)
			return object
		}),
	})
	return watched[T]{informer, store, changes}
}

func dropManagedFields[Object client.Object](object Object) { object.SetManagedFields(nil) }

// get returns the zero value for an object that does not exist.
func (w watched[T]) get(namespace, name string) *T {
	if object, found, _ := w.store.GetByKey(toolscache.NewObjectName(namespace, name).String()); found {
		return object.(*T)
	}
	return new(T)
}

func (w watched[T]) all() (objects []*T) {
	for _, object := range w.store.List() {
		objects = append(objects, object.(*T))
	}
	return objects
}

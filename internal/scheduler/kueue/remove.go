package kueue

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// RemoveCounts takes the counts of sets off the nodes, once nothing keeps them true. A count that a Workload still
// asks for is raised instead, so that it limits nothing: Kueue may have to admit that Workload again.
func RemoveCounts(ctx context.Context, api client.Client) error {
	asked, err := askedFor(ctx, api)
	var nodes corev1.NodeList
	if err := errors.Join(err, api.List(ctx, &nodes)); err != nil {
		return err
	}
	if len(asked) > 0 {
		slog.Warn("the nodes keep the resources that unfinished Workloads ask for",
			"resources", slices.Sorted(maps.Keys(asked)))
	}
	for _, node := range nodes.Items {
		changed := node.DeepCopy()
		for _, list := range []corev1.ResourceList{changed.Status.Capacity, changed.Status.Allocatable} {
			maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool {
				return names.SetKindOf(string(name)).GPUs > 0
			})
			for name := range asked {
				if _, hasGPUs := list[names.GPUResource]; hasGPUs {
					list[name] = *resource.NewQuantity(topology.MaxGPUs, resource.DecimalSI)
				}
			}
		}
		if equality.Semantic.DeepEqual(changed.Status, node.Status) {
			continue
		}
		if err := api.Status().Patch(ctx, changed, client.MergeFrom(&node)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func askedFor(ctx context.Context, api client.Client) (map[corev1.ResourceName]bool, error) {
	var list unstructured.UnstructuredList
	list.SetAPIVersion(names.KueueVersion)
	list.SetKind("WorkloadList")
	if err := api.List(ctx, &list); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	asked := map[corev1.ResourceName]bool{}
	for _, item := range list.Items {
		var w workload
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &w); err != nil {
			return nil, err
		}
		for _, set := range w.Spec.PodSets {
			if kind := set.asks(); kind.GPUs > 0 && !w.finished() {
				asked[corev1.ResourceName(kind.Resource())] = true
			}
		}
	}
	return asked, nil
}

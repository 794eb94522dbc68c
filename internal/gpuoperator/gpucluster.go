package gpuoperator

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// HasGPUCluster reports whether the GPU Operator runs NVIDIA's DRA driver. It then has no ClusterPolicy, and installs
// no container toolkit, runtime class or device plugin.
func HasGPUCluster(ctx context.Context, api client.Reader) (bool, error) {
	var list unstructured.UnstructuredList
	list.SetAPIVersion(names.GPUClusterVersion)
	list.SetKind("GPUClusterList")
	err := api.List(ctx, &list)
	return len(list.Items) > 0, client.IgnoreNotFound(err)
}

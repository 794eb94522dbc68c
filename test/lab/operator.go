package lab

import (
	"context"
	"fmt"
	"os"
)

// operatorCRD takes any spec. Its arguments are the plural, the kind and the version.
const operatorCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.nvidia.com}
spec:
  group: nvidia.com
  scope: Cluster
  names: {kind: %[2]s, plural: %[1]s}
  versions:
    - name: %[3]s
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
`

// SetClusterPolicy makes it look as if the GPU Operator ran with this spec, which is in YAML's flow style.
func (c *Cluster) SetClusterPolicy(ctx context.Context, spec string) error {
	policy := "apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nmetadata: {name: cluster-policy}\nspec: " + spec
	return c.applyWithCRD(ctx, fmt.Sprintf(operatorCRD, "clusterpolicies", "ClusterPolicy", "v1")+policy)
}

// SetGPUCluster makes it look as if the GPU Operator ran NVIDIA's DRA driver.
func (c *Cluster) SetGPUCluster(ctx context.Context) error {
	const object = "apiVersion: nvidia.com/v1alpha1\nkind: GPUCluster\nmetadata: {name: gpu-cluster}\nspec: {}"
	return c.applyWithCRD(ctx, fmt.Sprintf(operatorCRD, "gpuclusters", "GPUCluster", "v1alpha1")+object)
}

func (c *Cluster) applyWithCRD(ctx context.Context, manifests string) error {
	path := c.path("operator.yaml")
	if err := os.WriteFile(path, []byte(manifests), 0o600); err != nil {
		return err
	}
	return Until(ctx, func() error { // the second object fails until the first is served
		_, err := c.Kubectl(ctx, "apply", "--filename", path)
		return err
	})
}

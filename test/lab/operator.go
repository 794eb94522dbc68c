package lab

import (
	"context"
	"os"
)

// clusterPolicyCRD takes any spec.
const clusterPolicyCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterpolicies.nvidia.com}
spec:
  group: nvidia.com
  scope: Cluster
  names: {kind: ClusterPolicy, plural: clusterpolicies}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// SetClusterPolicy makes it look as if the GPU Operator ran with this spec, which is in YAML's flow style.
func (c *Cluster) SetClusterPolicy(ctx context.Context, spec string) error {
	policy := "apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nmetadata: {name: cluster-policy}\nspec: " + spec
	path := c.path("cluster-policy.yaml")
	if err := os.WriteFile(path, []byte(clusterPolicyCRD+"---\n"+policy), 0o600); err != nil {
		return err
	}
	return Until(ctx, func() error { // the second object fails until the first is served
		_, err := c.Kubectl(ctx, "apply", "--filename", path)
		return err
	})
}

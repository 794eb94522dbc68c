package kueue

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// withCounts gives the node one set of each kind, such as "auto-4".
func withCounts(node *corev1.Node, kinds ...string) *corev1.Node {
	for _, kind := range kinds {
		name := corev1.ResourceName(names.KeyPrefix + kind)
		node.Status.Capacity[name] = resource.MustParse("1")
		node.Status.Allocatable[name] = resource.MustParse("1")
	}
	return node
}

// asking returns a Workload that asks for a kind, and is named so.
func asking(kind string, conditions ...metav1.Condition) *workload {
	w := workloadOf(1, 4)
	w.Name = kind
	name := corev1.ResourceName(names.KeyPrefix + kind)
	w.Spec.PodSets[0].Template.Spec.Overhead = corev1.ResourceList{name: resource.MustParse("1")}
	w.Status.Conditions = conditions
	return w
}

func TestRemoveCounts(t *testing.T) {
	workloads := schema.GroupResource{Resource: "workloads"}
	for name, c := range map[string]struct {
		listing error
		want    string
		fails   bool
	}{
		"it raises what is asked for":      {want: "auto-4=64 prefer-2=64"},
		"without Kueue it removes all":     {listing: apierrors.NewNotFound(workloads, "")},
		"in doubt it removes none of them": {apierrors.NewForbidden(workloads, "", nil), "auto-4=1 require-2=1", true},
	} {
		t.Run(name, func(t *testing.T) {
			server := fakeServer(t)
			plain := fixture.Node("plain")
			delete(plain.Status.Capacity, names.GPUResource)
			delete(plain.Status.Allocatable, names.GPUResource)
			for _, object := range []client.Object{
				withCounts(fixture.Node("gpus"), "auto-4", "require-2"), plain, asking("auto-4"), asking("prefer-2"),
				asking("require-2", metav1.Condition{Type: "Finished", Status: metav1.ConditionTrue}),
			} {
				lab.Must(t, server.Create(t.Context(), object))
			}
			list := func(ctx context.Context, _ client.WithWatch, all client.ObjectList, _ ...client.ListOption) error {
				if _, ofNodes := all.(*corev1.NodeList); !ofNodes && c.listing != nil {
					return c.listing
				}
				return server.List(ctx, all)
			}
			err := RemoveCounts(t.Context(), interceptor.NewClient(server, interceptor.Funcs{List: list}))
			if (err != nil) != c.fails {
				t.Errorf("the error is %v", err)
			}
			wantCounts(t, server, "gpus", c.want)
			wantCounts(t, server, "plain", "")
		})
	}
}

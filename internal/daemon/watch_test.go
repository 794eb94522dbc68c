package daemon

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestPagesAreTrimmedAndAWholeListStaysWhole(t *testing.T) {
	var asked metav1.ListOptions
	list := func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		asked = options
		return &corev1.PodList{
			ListMeta: metav1.ListMeta{Continue: "more"},
			Items:    []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "kept", Hostname: "dropped"}}},
		}, nil
	}
	source := &toolscache.ListWatch{ListWithContextFunc: list}
	trim := Trim(func(pod *corev1.Pod) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName}}
	})
	for given, want := range map[metav1.ListOptions]metav1.ListOptions{
		{ResourceVersion: "0", Limit: 500}: {Limit: 500},
		{ResourceVersion: "7"}:             {ResourceVersion: "7"},
	} {
		page, err := trimmingPages(source, trim).ListWithContext(t.Context(), given)
		if err != nil {
			t.Fatal(err)
		}
		list := page.(*internalversion.List)
		spec := list.Items[0].(*corev1.Pod).Spec
		if asked != want || spec.NodeName != "kept" || spec.Hostname != "" || list.Continue != "more" {
			t.Errorf("for %+v it asks %+v, and keeps %+v", given, asked, spec)
		}
	}
}

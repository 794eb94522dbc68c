package integration

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// refuseLaterReports returns an option for a pod whose first report is also its last, until the test ends.
// A new report has kube-scheduler try the pod again, and so could start it ahead of the extender's wake-up.
func refuseLaterReports(t *testing.T) lab.PodOption {
	t.Helper()
	const policy = "--filename=testdata/reported-once.yaml"
	kubectl(t, "create", policy)
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.WithoutCancel(t.Context()), "delete", policy)
		must(t, err)
	})
	option := func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, "lab.invalid/reported-once", "") }

	// The API server takes a moment to enforce a new policy.
	probe := submit(t, 0, option, lab.Through("nobody"), lab.Annotated(names.QueueAnnotation, "first"))
	until(t, func() error {
		changed := probe.DeepCopy()
		changed.Annotations[names.QueueAnnotation] = "second"
		err := cluster.Client.Status().Update(t.Context(), changed, client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), "the pod has had its report") {
			return nil
		}
		return errors.Join(err, errors.New("a second report would be accepted"))
	})
	return option
}

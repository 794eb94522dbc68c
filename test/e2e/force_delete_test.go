package e2e

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// The kubelet frees the GPUs of a force-deleted pod at once, and lets its containers have the rest of their time.
func TestNoContainerStartsBesideAForceDeletedPods(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		stubborn := lab.Pod("stubborn", 8, lab.BoundTo(n.name), script("trap '' TERM; sleep 3600"))
		run(t, stubborn)
		must(t, cluster.Client.Delete(t.Context(), stubborn, client.GracePeriodSeconds(5)))
		_, err := cluster.AwaitEvent(t.Context(), stubborn, "Killing")
		must(t, err)
		must(t, cluster.Client.Delete(t.Context(), stubborn, client.GracePeriodSeconds(0)))

		run(t, lab.Pod("next", 8, lab.BoundTo(n.name)))
		if sendSignal(t.Context(), stubborn, "main", "CONT") == nil {
			t.Error("both pods run on the same GPUs")
		}
	})
}

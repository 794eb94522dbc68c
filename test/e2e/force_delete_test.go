package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// The kubelet frees the GPUs of a force-deleted pod at once, and lets its containers have the rest of their time.
func TestAForceDeletedPodKeepsItsGPUsWhileItRuns(t *testing.T) {
	onEachKubelet(t, "two-islands", func(t *testing.T, n *node) {
		ctx := t.Context()
		stubborn := lab.Pod("stubborn", 4, lab.Holding(n.name, 0, 1, 2, 3), script("trap '' TERM; sleep 3600"))
		run(t, stubborn)
		must(t, cluster.AwaitHolder(ctx, stubborn))
		waiting := create(t, lab.Pod("waiting", 8))
		_, err := cluster.AwaitTurnedAway(ctx, waiting, "")
		must(t, err)
		must(t, cluster.Client.Delete(ctx, stubborn, client.GracePeriodSeconds(600)))
		_, err = cluster.AwaitEvent(ctx, stubborn, "Killing")
		must(t, err)
		must(t, cluster.Client.Delete(ctx, stubborn, client.GracePeriodSeconds(0)))
		must(t, lab.Until(ctx, func() error {
			status := report(t, n.name).Status
			departed := func(h v1alpha1.Holder) bool { return h.UID == stubborn.UID && !h.GoneBy.IsZero() }
			if !slices.ContainsFunc(status.Holders, departed) || status.Summary.Free != 4 {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		}))

		// Pods that bypass the extender get the free GPUs first.
		first := lab.Pod("first", 4, lab.BoundTo(n.name))
		run(t, first)
		if gpus := received(t, first, "main"); gpus&left != 0 {
			t.Errorf("a pod got GPUs %s while others were free", gpus)
		}
		second := lab.Pod("second", 1, lab.BoundTo(n.name))
		run(t, second)
		_, err = cluster.AwaitEvent(ctx, second, names.ReasonStillInUse)
		must(t, err)
		must(t, cluster.Remove(ctx, first, second))

		var now corev1.Pod
		must(t, cluster.Client.Get(ctx, client.ObjectKeyFromObject(waiting), &now))
		if now.Spec.NodeName != "" {
			t.Error("a pod was bound to the GPUs of one that still runs")
		}
		must(t, sendSignal(ctx, stubborn, "main", "KILL"))
		keptPromise(t, waiting)
	})
}

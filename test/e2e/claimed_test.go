package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/test/driver"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// countClaimed has pods ask for GPUs in each of the three ways, and reads what kubectl's column FREE shows.
func countClaimed(t *testing.T, _ *driver.Driver) {
	awaitFree := func(want int) {
		t.Helper()
		must(t, lab.Until(t.Context(), func() error {
			// The extender reads the claims itself, and would count holders too.
			status := report(t, first.name).Status
			if int(status.Summary.Free) != want || len(status.Holders) > 0 {
				return fmt.Errorf("%d GPUs are free, want %d; holders: %v", status.Summary.Free, want, status.Holders)
			}
			return nil
		}))
	}
	pods := []*corev1.Pod{claimer(t, "counted", 0, 4), claimer(t, "counted", 1, 2), claimer(t, "counted", 2, 1)}
	wantLinkedAndApart(t, pods)
	awaitFree(driversGPUs - 7)
	must(t, cluster.Remove(t.Context(), pods[0]))
	awaitFree(driversGPUs - 3)
	removePods(t)
	awaitFree(driversGPUs)
}

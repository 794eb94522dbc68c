package e2e

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
	"github.com/gpu-islands/gpu-islands/test/parity"
)

func TestRoutineWorkIsNoWorseThanUnderStock(t *testing.T) {
	site := newRealSite(t)
	for _, scenario := range parity.Routine {
		t.Run(scenario.Name, func(t *testing.T) {
			if scenario.Shortened == parity.KueueMaxWait {
				startKueue(t)
			}
			scenario.Run(t, cluster, site)
		})
	}
}

// startKueue runs it until the test ends.
func startKueue(t *testing.T) {
	t.Helper()
	must(t, cluster.BuildAddOns(t.Context()))
	t.Cleanup(func() { must(t, cluster.StopAddOn(context.WithoutCancel(t.Context()), lab.Kueue)) })
	must(t, cluster.StartAddOn(t.Context(), lab.Kueue))
}

// realSite is a [parity.Site] whose three kubelets are a [parity.MixedFleet].
type realSite struct {
	shortened bool
}

// newRealSite keeps the nodes so until the test ends, and then restores the chart's values.
func newRealSite(t *testing.T) *realSite {
	t.Helper()
	use(t, map[*node]string{first: string(parity.Islands), second: string(parity.NVSwitch), other: ""})
	startOwnPlugin(t, other.hostPath("device-plugins"), string(parity.PCIe))
	awaitPreset(t, other, string(parity.PCIe))
	site := &realSite{}
	t.Cleanup(func() { must(t, site.setShortened(context.WithoutCancel(t.Context()), false)) })
	return site
}

func (*realSite) Nodes(t *testing.T, fleet []parity.Preset) map[parity.Preset]string {
	if !slices.Equal(fleet, parity.MixedFleet) {
		t.Fatalf("the real kubelets cannot be the fleet %v", fleet)
	}
	return map[parity.Preset]string{parity.Islands: first.name, parity.NVSwitch: second.name, parity.PCIe: other.name}
}

// Shorten shortens the deadlines of services and of Kueue's pods together, since each upgrade takes a while.
// No scenario has waiting pods of both kinds.
func (s *realSite) Shorten(t *testing.T, deadline parity.Deadline) {
	if deadline == parity.DefaultMaxWait {
		t.Fatalf("%s is not shortened on real kubelets", deadline)
	}
	must(t, s.setShortened(t.Context(), deadline != ""))
}

// setShortened upgrades the release, and waits until no extender with the earlier values is left.
func (s *realSite) setShortened(ctx context.Context, shortened bool) error {
	if shortened == s.shortened {
		return nil
	}
	s.shortened = shortened
	flags := []string{"--reset-values"}
	if shortened {
		flags = slices.Concat(parity.ServiceMaxWait.HelmFlags(), parity.KueueMaxWait.HelmFlags())
	}
	_, err := install(ctx, flags...)
	if err != nil {
		return err
	}
	return errors.Join(awaitNewScheduler(ctx), cluster.AwaitRouting(ctx, metav1.NamespaceDefault, true))
}

// awaitNewScheduler waits until the scheduler's old pods are gone, and a new one leads.
func awaitNewScheduler(ctx context.Context) error {
	err := rolledOut(ctx, "deployment/gpu-islands-scheduler")
	if err != nil {
		return err
	}
	return lab.Until(ctx, func() error {
		pods, err := ownPods(ctx, names.SchedulerComponent)
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			return errors.New("an old scheduler has not gone")
		}
		_, leaderErr := leader(ctx)
		return errors.Join(err, leaderErr)
	})
}

package plan_test

import (
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func revision(hash string) lab.PodOption {
	return func(pod *corev1.Pod) {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
		ofDeployment(pod)
		pod.OwnerReferences[0].Name += "-" + hash
	}
}

func pinned(pod *corev1.Pod) {
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "node"}
	lab.Annotated(names.KueueWorkloadAnnotation, "job")(pod)
}

func TestAutoDoesNotWaitInVain(t *testing.T) {
	type options = []lab.PodOption
	old, patient := revision("old"), lab.Annotated(names.MaxWaitAnnotation, "1h")
	fellow, surge, apart := options{old}, options{revision("new")}, options{lab.Apart("a")}
	for name, c := range map[string]struct {
		// left and right are the pods in the node's islands.
		left, right, pod options
		// These are its causes after 5 s and after 65 s.
		soon, later placement.Cause
	}{
		"strangers":            {},
		"one fellow":           {left: fellow, pod: fellow},
		"all fellows":          {fellow, fellow, fellow, placement.CauseReplicas, placement.CauseReplicas},
		"a surge":              {fellow, nil, surge, "", placement.CauseRollout},
		"a surge, own limit":   {left: fellow, pod: append(surge, patient)},
		"a surge, all taken":   {fellow, fellow, surge, placement.CauseRollout, placement.CauseRollout},
		"an old pod leaves":    {left: fellow, right: append(fellow, fixture.Terminating), pod: surge},
		"its anti-affinity":    {apart, nil, apart, placement.CauseRules, placement.CauseRules},
		"pinned":               {nil, nil, options{pinned}, placement.CausePinned, placement.CausePinned},
		"pinned, a pod leaves": {left: options{fixture.Terminating}, pod: options{pinned}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := fixture.Config
				config.Kueue = true
				cluster, pod := fixture.Cluster{Cache: cache.New(config)}, fixture.Pod("pod", 4, c.pod...)
				cluster.AddNode(fixture.Node("node"), fixture.Topology(t, "node", "two-islands"))
				cluster.Add(on("0", c.left...), on("4", c.right...))
				wait(cluster, pod)
				for i, want := range []placement.Cause{"", c.soon, c.later} {
					time.Sleep([]time.Duration{0, 5 * time.Second, time.Minute}[i])
					turn := plan.Make(cluster.Snapshot()).Queue[0].Hold.Kind == placement.Turn
					got := cluster.Cycle(pod).Settled
					if got != want || turn != (want != "" && want != placement.CauseRules) {
						t.Errorf("at step %d its cause is %q, want %q; it is %v that it has a turn", i, got, want, turn)
					}
				}
			})
		})
	}
}

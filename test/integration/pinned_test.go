package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestAPinnedPodKeepsItsNodesRequire(t *testing.T) {
	labels := map[string]string{names.PolicyLabel: string(names.Require)}
	flags := []string{"--topology-file=two-islands", "--device-id-strategy=index"}
	node, err := cluster.AddNode(t.Context(), unique("node"), labels, flags...)
	must(t, err)
	t.Cleanup(node.Plugin.Kill)
	awaitVerdict(t, extender, lab.Pod("probe", 65), node.Name, "too few GPUs")
	left := hold(t, node, []int{0, 1})
	hold(t, node, []int{4, 5})
	pinned := func(pod *corev1.Pod) {
		lab.Annotated(names.KueueWorkloadAnnotation, "job")(pod)
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Name}
	}
	pod := submit(t, 4, pinned)
	wantTurnedAway(t, pod, "waiting for 4 NVLinked GPUs")
	wantWords(t, islands(t, "explain", pod.Name), "with the policy require")

	// The plugin refuses one that comes past the scheduler.
	bypasser := submit(t, 4, pinned, lab.BoundTo(node.Name))
	must(t, cluster.AwaitPhase(t.Context(), bypasser, corev1.PodFailed))

	must(t, cluster.Remove(t.Context(), left))
	wantGPUs(t, pod, node, "0,1,2,3")
}

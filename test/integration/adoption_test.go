package integration

import (
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
	"github.com/gpu-islands/gpu-islands/test/standin"
)

// besideAnother starts the plugin on a node that another serves.
func besideAnother(t *testing.T, flags ...string) (node *lab.Node, stopOther func()) {
	t.Helper()
	kubelet, err := cluster.StartKubelet(t.Context(), unique("node"), nil)
	must(t, err)
	stopOther = startOtherPlugin(t, kubelet)
	plugin, err := cluster.StartPlugin(t.Context(), kubelet.Name, kubelet.PluginDir, kubelet.PodResourcesSocket,
		append(flags, "--topology-file=two-islands")...)
	must(t, err)
	t.Cleanup(plugin.Kill)
	must(t, cluster.AwaitPhaseOf(t.Context(), kubelet.Name, v1alpha1.PhaseObserving))
	return &lab.Node{Kubelet: kubelet, Plugin: plugin}, stopOther
}

func wantServedBy(t *testing.T, node *standin.Kubelet, other bool) {
	t.Helper()
	pod := submit(t, 1, lab.On(node.Name))
	must(t, cluster.AwaitRunning(t.Context(), pod))
	reply := node.Reply(pod.UID, "main")
	if (reply.GetEnvs()["SERVED_BY"] == "other") != other || (pod.Annotations[names.GPUsAnnotation] == "") != other {
		t.Errorf("the reply is %v, and the annotations are %v", reply, pod.Annotations)
	}
}

func TestPublishOnlyRevealsSplitPodsAndLeavesNoTrace(t *testing.T) {
	node, _ := besideAnother(t, "--publish-only")
	must(t, node.Plugin.AwaitReady(t.Context()))
	kubectl(t, "label", "node", node.Name, names.EnabledLabel+"=true")
	awaitMarks(t, node.Name, "[[0,1,2,3],[4,5,6,7]] 4 nvlink")
	strict := submit(t, 2, lab.On(node.Name), lab.WithPolicy(names.Require))
	wantTurnedAway(t, strict, "another device plugin serves this node")
	split := submit(t, 6, lab.On(node.Name))
	must(t, cluster.AwaitRunning(t.Context(), split))
	must(t, cluster.AwaitHolder(t.Context(), split))
	_, row, _ := strings.Cut(islands(t, "pods"), split.Name+" "+node.Name+" 6 ")
	if !strings.HasPrefix(strings.SplitN(row, " ", 2)[1], "split (!)") {
		t.Errorf("its row ends with %q", row)
	}
	wantWords(t, islands(t, "show", node.Name), "Another device plugin serves it", "busy default/"+split.Name)
	wantServedBy(t, node.Kubelet, true)

	must(t, node.Plugin.Stop())
	awaitMarks(t, node.Name, "")
	wantWords(t, kubectl(t, "get", "node", node.Name, "--output=jsonpath=<{.metadata.annotations}>"), "<>")
}

func TestANodeIsEnabledAndDisabledWithoutARestart(t *testing.T) {
	node, stopOther := besideAnother(t, "--publish-only=until-enabled")
	wantServedBy(t, node.Kubelet, true)
	kubectl(t, "label", "node", node.Name, names.EnabledLabel+"=true")
	wantEvent(t, getNode(t, node.Name), names.ReasonDisplaced, "does not serve", "nvidia-gpu.sock")
	_, err := node.Plugin.Get(t.Context(), "/readyz")
	if err == nil || !strings.Contains(err.Error(), "another device plugin answers") {
		t.Errorf("readiness: %v", err)
	}
	wantServedBy(t, node.Kubelet, true)

	stopOther()
	awaitVerdict(t, extender, lab.Pod("probe", 65), node.Name, "too few GPUs")
	wantServedBy(t, node.Kubelet, false)

	kubectl(t, "label", "node", node.Name, names.EnabledLabel+"-")
	awaitVerdict(t, extender, lab.Pod("probe", 2, required), node.Name, "another device plugin serves this node")
	wantDevices(t, node.Kubelet, names.GPUResource, 0)
}

func TestADisplacedPluginSaysSoAndStepsBack(t *testing.T) {
	// With replicas under another name, the newcomer takes none of our sockets, but still the same GPUs.
	for _, config := range []string{"", timeSliced + "    renameByDefault: true\n"} {
		node := startNode(t, "two-islands", []string{"--config-file=" + writeFile(t, "", config)})
		startOtherPlugin(t, node.Kubelet)
		wantEvent(t, getNode(t, node.Name), names.ReasonDisplaced, "has been displaced")
		awaitVerdict(t, extender, lab.Pod("probe", 2, required), node.Name, "another device plugin serves this node")
		wantDevices(t, node.Kubelet, "nvidia.com/gpu.shared", 0)
		wantServedBy(t, node.Kubelet, true)
	}
}

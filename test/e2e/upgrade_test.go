package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// applyExample applies a manifest with only its image changed.
func applyExample(t *testing.T, name string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(cluster.Root, "examples", name))
	path := filepath.Join(t.TempDir(), name)
	manifest := strings.ReplaceAll(string(text), "busybox:1.37", lab.Image)
	must(t, errors.Join(err, os.WriteFile(path, []byte(manifest), 0o600)))
	kubectl(t, "apply", "--filename", path)
}

// awaitPods waits until there are this many pods with a label.
func awaitPods(t *testing.T, count int, matching client.MatchingLabels) (pods []*corev1.Pod) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error {
		var list corev1.PodList
		err := cluster.Client.List(t.Context(), &list, matching)
		if len(list.Items) != count {
			return errors.Join(err, fmt.Errorf("%d pods have %v, want %d", len(list.Items), matching, count))
		}
		for i := range list.Items {
			pods = append(pods, &list.Items[i])
		}
		return nil
	}))
	return pods
}

func TestTheExamplesRunLinked(t *testing.T) {
	use(t, map[*node]string{first: "two-islands"})
	applyExample(t, "pod.yaml")
	if gpus := keptPromise(t, lab.Pod("four-linked-gpus", 4)); gpus.Len() != 4 || !inOneIsland(gpus) {
		t.Errorf("got GPUs %s", gpus)
	}
	applyExample(t, "job.yaml")
	job := awaitPods(t, 1, client.MatchingLabels{"job-name": "finetune"})[0]
	must(t, cluster.AwaitPhase(t.Context(), job, corev1.PodSucceeded))
	if job.Annotations[names.QualityAnnotation] != "linked" {
		t.Errorf("the Job's pod has %v", job.Annotations)
	}
}

// TestFromUpgradeToUninstall comes late, by the name of its file, since it takes the nodes from our plugin.
func TestFromUpgradeToUninstall(t *testing.T) {
	use(t, map[*node]string{first: "two-islands", second: "two-islands"})
	applyExample(t, "deployment.yaml")
	running := awaitPods(t, 2, client.MatchingLabels{"app": "inference"})
	for _, pod := range running {
		if gpus := keptPromise(t, pod); !inOneIsland(gpus) {
			t.Errorf("%s got GPUs %s", pod.Name, gpus)
		}
	}
	steps := []struct {
		name string
		run  func(*testing.T, []*corev1.Pod)
	}{
		{"upgrade", upgrade}, {"uninstall", uninstall}, {"in the cluster's own scheduler", joinTheScheduler},
		{"look first", lookFirst},
	}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, running) }) {
			return
		}
		wantUndisturbed(t, running...)
	}
}

func upgrade(t *testing.T, running []*corev1.Pod) {
	// The CRD of an earlier release stands in for one that has to change.
	kubectl(t, "patch", "crd", "gputopologies.gpu-islands.io", "--field-manager=helm", "--type=json",
		"--patch", `[{"op":"remove","path":"/spec/names/shortNames"}]`)
	kubectl(t, "label", "node", other.name, "nvidia.com/gpu.present=true")
	must(t, other.writeTopology("two-islands"))
	startOtherPlugin(t, 8)
	_, err := install(t.Context(),
		"--set", "plugin.publishOnly=true,plugin.config.map.default=version: v1,extender.lossWeight=90",
		"--set-json", `scheduler.profile={"pluginConfig":[{"name":"NodeResourcesFit",`+
			`"args":{"scoringStrategy":{"type":"MostAllocated"}}}]}`)
	must(t, errors.Join(err, rolledOut(t.Context(), "daemonset/gpu-islands-plugin"),
		first.awaitServing(t.Context()), second.awaitServing(t.Context())))
	must(t, cluster.AwaitPhaseOf(t.Context(), other.name, v1alpha1.PhaseObserving))
	must(t, cluster.AwaitRouting(t.Context(), corev1.NamespaceDefault, true))
	short := kubectl(t, "get", "crd", "gputopologies.gpu-islands.io", "--output=jsonpath={.spec.names.shortNames}")
	if short != `["gputopo"]` {
		t.Errorf("the CRD's short names are %s", short)
	}
	must(t, cluster.AwaitHolder(t.Context(), running[0]))
	_, err = install(t.Context(), "--set=mode=extender")
	if err == nil || !strings.Contains(err.Error(), "helm uninstall first") {
		t.Errorf("changing the mode: %v", err)
	}
}

func uninstall(t *testing.T, running []*corev1.Pod) {
	free := map[string]*node{first.name: second, second.name: first}[running[0].Spec.NodeName]
	fragment(t, free)
	fits := create(t, lab.Pod("fits", 4, lab.Plain))
	_, err := cluster.AwaitTurnedAway(t.Context(), fits, "waiting for 4 NVLinked GPUs")
	must(t, err)
	tooLarge := create(t, lab.Pod("too-large", 9, lab.Plain))
	kubectl(t, "create", "deployment", "idle", "--image", lab.Image, "--replicas=0")
	kubectl(t, "set", "resources", "deployment/idle", "--limits", names.GPUResource+"=9")
	kubectl(t, "scale", "deployment/idle", "--replicas=1")
	replaced := awaitPods(t, 1, client.MatchingLabels{"app": "idle"})[0]
	job := waitingJob(t, lab.Pod("patient", 9, lab.Plain), "Insufficient")
	strict := waitingJob(t, lab.Pod("strict", 4, lab.Plain, lab.On(free.name), lab.WithPolicy(names.Require)),
		"waiting for 4 NVLinked GPUs")

	printed := uninstallChart(t)
	must(t, cluster.AwaitRunning(t.Context(), fits))
	wantShownAsLeft(t, tooLarge, printed)
	wantHandedBack(t, job)
	wantHandedBack(t, strict)
	successor := awaitPods(t, 1, client.MatchingLabels{"app": "idle"})[0]
	if replaced.Spec.SchedulerName != names.Project || successor.Spec.SchedulerName != corev1.DefaultSchedulerName {
		t.Errorf("the Deployment's pod went from %s to %s", replaced.Spec.SchedulerName, successor.Spec.SchedulerName)
	}
	wantNothingLeft(t)
	kubectl(t, "delete", "deployment/idle", "job/patient", "job/strict", "pod/fits", "pod/too-large")
}

func wantNothingLeft(t *testing.T) {
	t.Helper()
	kinds := strings.Join(strings.Fields(kubectl(t, "api-resources", "--verbs=list", "--output=name")), ",")
	must(t, lab.Until(t.Context(), func() error {
		var left []string
		objects := kubectl(t, "get", kinds, "--all-namespaces", "--ignore-not-found", "--output=name")
		for line := range strings.Lines(objects) {
			// The APIService is the API server's own, for the CRD.
			exempt := strings.HasPrefix(line, "event") || strings.HasPrefix(line, "apiservice")
			if strings.Contains(line, names.Project) && !exempt {
				left = append(left, strings.TrimSpace(line))
			}
		}
		nodes := kubectl(t, "get", "nodes", "--output=jsonpath={..labels}{..annotations}{..conditions}")
		if strings.Contains(nodes, names.Project+".io") {
			left = append(left, nodes)
		}
		const crd = "customresourcedefinition.apiextensions.k8s.io/gputopologies.gpu-islands.io"
		if got := strings.Join(left, " "); got != "namespace/gpu-islands "+crd {
			return errors.New("left: " + got)
		}
		return nil
	}))
}

func joinTheScheduler(t *testing.T, running []*corev1.Pod) {
	free := map[string]*node{first.name: second, second.name: first}[running[0].Spec.NodeName]
	kubectl(t, "label", "node", free.name, names.EnabledLabel+"=true", "node-role.kubernetes.io/control-plane=")
	notes, err := install(t.Context(), "--set", "mode=extender,controlPlane.kubeconfig="+cluster.Kubeconfig)
	must(t, errors.Join(err, rolledOut(t.Context(), "daemonset/gpu-islands-extender"), free.awaitServing(t.Context())))

	config := notes[strings.Index(notes, "  apiVersion:"):strings.Index(notes, "Enable each")]
	path := filepath.Join(t.TempDir(), "scheduler.yaml")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	defaultScheduler.Kill()
	configured, err := cluster.Start("configured-scheduler", cluster.Tool("kube-scheduler"),
		"--config="+path, "--secure-port=0")
	must(t, err)

	// The fillers of the last step leave two GPUs free in each island.
	pod := create(t, lab.Pod("joined", 4, lab.Plain, lab.On(free.name)))
	_, err = cluster.AwaitTurnedAway(t.Context(), pod, "waiting for 4 NVLinked GPUs")
	must(t, err)
	kubectl(t, "delete", "pods", "--ignore-not-found", "filler-0", "filler-1", "filler-2", "filler-3")
	if gpus := keptPromise(t, pod); !inOneIsland(gpus) || pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
		t.Errorf("%s gave it GPUs %s", pod.Spec.SchedulerName, gpus)
	}
	if _, _, err := lab.Request(t.Context(), "POST", "http://"+hostAddress+":8888/bind", "{}"); err == nil {
		t.Error("the extender can be reached at the node's address")
	}

	configured.Kill()
	must(t, defaultScheduler.Start())
	_, err = helm(t.Context(), "uninstall", "gpu-islands", "--wait", "--timeout=150s")
	must(t, err)
	wantNothingLeft(t)
}

func lookFirst(t *testing.T, _ []*corev1.Pod) {
	must(t, setAside(t.Context(), other, false))
	startOtherPlugin(t, 8)
	observe := func() {
		t.Helper()
		_, err := install(t.Context(), "--set=mode=observe")
		must(t, errors.Join(err, cluster.AwaitPhaseOf(t.Context(), other.name, v1alpha1.PhaseObserving)))
	}
	observe()
	pod := create(t, lab.Pod("unrouted", 5, lab.Plain, lab.On(other.name)))
	must(t, errors.Join(cluster.AwaitRunning(t.Context(), pod), cluster.AwaitHolder(t.Context(), pod)))
	pods, err := lab.Output(t.Context(), cluster.Command("kubectl-islands"), "pods", "--kubeconfig", cluster.Kubeconfig)
	if !strings.Contains(pods, "1 split") || pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
		t.Errorf("the pod went to %s, and pods says %s: %v", pod.Spec.SchedulerName, pods, err)
	}
	_, err = helm(t.Context(), "uninstall", "gpu-islands", "--wait", "--timeout=150s")
	must(t, err)
	wantNothingLeft(t)

	observe()
	_, err = install(t.Context(), "--set=plugin.publishOnly=true")
	must(t, errors.Join(err, cluster.AwaitRouting(t.Context(), corev1.NamespaceDefault, true)))
	wantUndisturbed(t, pod)
}

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestThePassThroughSwitch(t *testing.T) {
	node, _ := fragmented(t)
	waiting := submit(t, 4, lab.On(node.Name))
	wantTurnedAway(t, waiting, "waiting for 4 NVLinked GPUs")
	flip := func(value string) {
		kubectl(t, "annotate", "--namespace", lab.Namespace, "configmap", names.DefaultsConfigMap,
			names.PassThroughAnnotation+value)
	}
	flip("=true")
	if wantGPUs(t, waiting, node, "2,3,6,7"); waiting.Annotations[names.GPUsAnnotation] != "" {
		t.Errorf("the extender has still chosen: %v", waiting.Annotations)
	}
	wantWords(t, metricsOf(t, extender), "gpu_islands_pass_through 1\n")
	flip("-")
	awaitVerdict(t, extender, lab.Pod("probe", 1), node.Name, "too few GPUs")
}

func TestOnlyTheLeadersExtenderBinds(t *testing.T) {
	node, namespace := addNode(t, "two-islands"), unique("system")
	kubectl(t, "create", "namespace", namespace)
	setLease(t, namespace, "elsewhere_1234", 0)
	own, err := cluster.StartExtender(t.Context(), unique("extender"),
		"--scheduler-lease="+namespace+"/"+names.Project, "--kubeconfig="+cluster.Kubeconfig)
	must(t, err)
	t.Cleanup(own.Kill)
	must(t, own.AwaitReady(t.Context()))
	pod := submit(t, 4, unscheduled)
	if refusal := bindAt(t, own, pod, node.Name); !strings.Contains(refusal, "does not bind while") {
		t.Errorf("bind answered %q", refusal)
	}
	host, err := os.Hostname()
	must(t, err)
	setLease(t, namespace, host+"_5678", 0)
	until(t, func() error {
		if refusal := bindAt(t, own, pod, node.Name); refusal != "" {
			return fmt.Errorf("bind answered %q", refusal)
		}
		return nil
	})
	wantGPUs(t, pod, node, "0,1,2,3")
}

func TestTheLargestClusterFitsInARequest(t *testing.T) {
	nodes := make([]string, 15000)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("%0253d", i)
	}
	result := filter(t, extender, lab.Pod("probe", 2), nodes...)
	if result.NodeNames == nil || len(*result.NodeNames) != len(nodes) {
		t.Errorf("filter answered with the error %q", result.Error)
	}
}

func TestATrialOnTwoNodesOfMany(t *testing.T) {
	ours, pool := []*lab.Node{addNode(t, "two-islands"), addNode(t, "two-islands")}, []string{}
	for range 30 {
		room := corev1.ResourceList{names.GPUResource: lab.Container("", 8).Resources.Limits[names.GPUResource]}
		room[corev1.ResourcePods] = room[names.GPUResource]
		name := unique("paper")
		must(t, cluster.Client.Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
		}))
		pool = append(pool, name)
	}
	pool = append(pool, ours[0].Name, ours[1].Name)
	qualities := map[string]int{}
	for range 12 {
		pod := submit(t, 4, lab.On(pool...))
		must(t, cluster.AwaitBound(t.Context(), pod))
		qualities[pod.Annotations[names.QualityAnnotation]]++
	}
	if qualities["linked"] != 4 || qualities[""] != 8 {
		t.Errorf("the qualities are %v; want the four islands used, and nobody held up", qualities)
	}
}

func awaitMetrics(t *testing.T, daemon *lab.Daemon, pattern string) {
	t.Helper()
	until(t, func() error {
		if text := metricsOf(t, daemon); !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(text) {
			return fmt.Errorf("no %s in %s", pattern, regexp.MustCompile(`(?m)^gpu_islands.*`).FindAllString(text, -1))
		}
		return nil
	})
}

func TestMetricsOfAWaitingPod(t *testing.T) {
	own, scheduler := startOwnScheduler(t)
	node, left := fragmented(t)
	value := func(name string) (number int) {
		_, line, _ := strings.Cut(metricsOf(t, own), "\n"+name+" ")
		_, err := fmt.Sscan(line, &number)
		must(t, err)
		return number
	}
	waiting := submit(t, 4, lab.On(node.Name), lab.Through(scheduler))
	awaitMetrics(t, own, "gpu_islands_waiting_pods 1")
	awaitMetrics(t, own, "gpu_islands_longest_wait_seconds [1-9].*")
	must(t, cluster.Remove(t.Context(), left))
	wantGPUs(t, waiting, node, "0,1,2,3")
	for _, line := range []string{
		"gpu_islands_waiting_pods 0", "gpu_islands_wait_seconds_count 1",
		`gpu_islands_verb_seconds_count{verb="bind"} 1`,
		`gpu_islands_placements_total{policy="auto",quality="linked"} 1`,
	} {
		awaitMetrics(t, own, regexp.QuoteMeta(line))
	}

	const pairs = `gpu_islands_free_linked_sets{size="2"}`
	free, bypassed := value(pairs), value("gpu_islands_bypassed_pods")
	submit(t, 1, lab.BoundTo(node.Name))
	awaitMetrics(t, own, fmt.Sprint("gpu_islands_bypassed_pods ", bypassed+1))
	if now := value(pairs); now != free-1 || strings.Contains(metricsOf(t, own), waiting.Name) {
		t.Errorf("%d free pairs, then %d; and no metric may name a pod", free, now)
	}
}

func TestAlertsAndDashboardUseMetricsThatExist(t *testing.T) {
	node, hook := addNode(t, writeMatrix(t, "")), startWebhook(t)
	kubectl(t, "annotate", "node", node.Name, names.CordonAnnotation+"=0")
	awaitMetrics(t, node.Plugin, "gpu_islands_unhealthy_gpus 1")
	hold(t, node, []int{1})
	awaitMetrics(t, hook.Daemon, `gpu_islands_split_pods{namespace="default"} 0`)
	exposed := metricsOf(t, node.Plugin) + metricsOf(t, hook.Daemon)

	objects, err := cluster.Render(t.Context(), "--show-only=templates/monitoring.yaml",
		"--set=monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true")
	must(t, err)
	kinds := map[string][]byte{}
	for _, object := range objects {
		kinds[object.GetKind()], err = object.MarshalJSON()
		must(t, err)
	}
	var rule struct{ Spec json.RawMessage }
	var holder corev1.ConfigMap
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(kinds["PrometheusRule"], &rule))
	must(t, json.Unmarshal(kinds["ConfigMap"], &holder))
	must(t, json.Unmarshal([]byte(holder.Data["gpu-islands.json"]), &dashboard))
	var records []byte
	for i, panel := range dashboard.Panels {
		for k, target := range panel.Targets {
			records = fmt.Appendf(records, "  - {record: panel_%d_%d, expr: %q}\n", i, k, target.Expr)
		}
	}
	queries := "groups:\n- name: dashboard\n  rules:\n" + string(records)
	used := regexp.MustCompile(`gpu_islands_\w+`).FindAllString(string(rule.Spec)+queries, -1)
	for _, name := range used {
		if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(exposed) {
			t.Errorf("nothing exposes %s", name)
		}
	}
	if len(used) < 20 || kinds["PodMonitor"] == nil {
		t.Errorf("only %v are used, and the PodMonitor is %s", used, kinds["PodMonitor"])
	}

	dir := t.TempDir()
	alerts, err := yaml.JSONToYAML(rule.Spec)
	must(t, err)
	cases, err := os.ReadFile("testdata/alerts_test.yaml")
	must(t, err)
	for _, args := range [][]string{
		{"check", "rules", writeFile(t, filepath.Join(dir, "alerts.yaml"), string(alerts)), writeFile(t, "", queries)},
		{"test", "rules", writeFile(t, filepath.Join(dir, "cases.yaml"), string(cases))},
	} {
		if out, err := lab.Output(t.Context(), cluster.Tool("promtool"), args...); err != nil {
			t.Error(out, err)
		}
	}
}

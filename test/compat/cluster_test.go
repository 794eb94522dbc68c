package compat

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// scene is a cluster in which something of every kind has happened. A change to it needs new samples.
type scene struct {
	*lab.Cluster
	extender, webhook *lab.Daemon
	// worn has holders, a fault that has come back, a cordon and a degraded link. matrix is its topology file.
	worn   *lab.Node
	matrix string
	pods   []*corev1.Pod
}

func TestOnACluster(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r), func(t *testing.T) {
			s := startScene(t)
			t.Run("routes", func(t *testing.T) { r.await(t, "routes.txt", s.routes) })
			t.Run("metrics", func(t *testing.T) { r.await(t, "metrics.txt", s.metrics) })
			t.Run("marks", func(t *testing.T) { r.await(t, "marks.txt", s.marks) })
			t.Run("GPUTopology", func(t *testing.T) { s.openTopology(t, r) })
			t.Run("holders.json and health.json", func(t *testing.T) { s.openState(t, r) })
			t.Run("gpus.json", func(t *testing.T) { s.openGPUs(t, r) })
			// By now a node has GPUs with bus IDs and CPUs, which no preset gives.
			t.Run("JSON", func(t *testing.T) { r.await(t, "json.txt", s.json) })
		})
	}
}

// await waits until the facts hold all of the release's list, since a cluster takes a moment to settle.
func (r release) await(t *testing.T, list string, facts func(*testing.T) []string) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error { return r.lost(t, list, facts(t)) }))
}

// startCluster returns one that lasts until the end of the test. If that fails, the logs stay.
func startCluster(t *testing.T) *lab.Cluster {
	dir, err := os.MkdirTemp("", "gpu-islands-compat-") //nolint:usetesting // t.TempDir is too long for a socket
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the logs are in", dir)
		} else {
			must(t, os.RemoveAll(dir))
		}
	})
	cluster, err := lab.Start(t.Context(), programs, dir, lab.Options{})
	must(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}

func startScene(t *testing.T) *scene {
	s := &scene{Cluster: startCluster(t)}
	s.matrix = filepath.Join(s.Dir, "worn.txt")
	var err error
	s.extender, err = s.StartProject(t.Context())
	must(t, err)
	flag, err := s.RegisterWebhook(t.Context())
	must(t, err)
	s.webhook, err = s.StartExtender(t.Context(), "webhook", flag)
	must(t, err)
	must(t, s.AwaitRouting(t.Context(), metav1.NamespaceDefault, true))
	s.addWornNode(t)
	s.addOtherNodes(t)
	return s
}

func (s *scene) addNode(t *testing.T, name string, flags ...string) *lab.Node {
	node, err := s.AddNode(t.Context(), name, nil, flags...)
	must(t, err)
	return node
}

func (s *scene) run(t *testing.T, pod *corev1.Pod) {
	must(t, s.Client.Create(t.Context(), pod))
	must(t, s.AwaitRunning(t.Context(), pod))
	must(t, s.AwaitHolder(t.Context(), pod))
	s.pods = append(s.pods, pod)
}

// writeMatrix gives the node worn two islands, in which GPUs 4 and 5 have this many NVLinks, and more lines.
func (s *scene) writeMatrix(t *testing.T, nvlinks int, lines ...string) {
	preset, _ := topology.Preset("two-islands")
	spec := preset.Spec()
	spec.Links[4][5], spec.Links[5][4] = topology.NV(nvlinks), topology.NV(nvlinks)
	changed, err := topology.New(spec)
	must(t, err)
	must(t, renameio.WriteFile(s.matrix, []byte(changed.String()+"\n"+strings.Join(lines, "\n")), 0o600))
}

const fault = "simulate GPU0 xid 79"

func (s *scene) addWornNode(t *testing.T) {
	s.writeMatrix(t, 2, fault)
	s.worn = s.addNode(t, "worn", "--topology-file="+s.matrix, "--recovery-time=0s")
	s.awaitField(t, "worn", ".status.unhealthy[*].cause", "XID")
	s.writeMatrix(t, 1)
	s.awaitField(t, "worn", ".status.unhealthy[*].cause", "")
	s.writeMatrix(t, 1, fault)
	s.MustKubectl(t, "annotate", "node", "worn", names.CordonAnnotation+"=1")
	s.awaitField(t, "worn", ".status.unhealthy[*].cause", "XID Cordoned")

	// The kubelet does not list this pod's GPUs. Without the annotation, only holders.json knows them.
	s.run(t, lab.Pod("init", 0, lab.WithInit("init", 2), lab.Holding("worn", 6, 7)))
	s.MustKubectl(t, "annotate", "pod", "init", names.GPUsAnnotation+"-")
	s.run(t, lab.Pod("pair", 2, lab.Holding("worn", 2, 3)))
}

func (s *scene) addOtherNodes(t *testing.T) {
	railed, shared := filepath.Join(s.Dir, "railed.txt"), filepath.Join(s.Dir, "shared.yaml")
	must(t, os.WriteFile(railed, []byte(lab.Rails(0)), 0o600))
	must(t, os.WriteFile(shared, []byte("sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2}]}}"), 0o600))
	s.addNode(t, "railed", "--topology-file="+railed)
	s.addNode(t, "shared", "--topology-file=ring4", "--config-file="+shared)
	s.addNode(t, "islands", "--topology-file=two-islands")
	s.MustKubectl(t, "cordon", "shared")

	watched, err := s.StartKubelet(t.Context(), "watched", nil)
	must(t, err)
	_, err = s.StartPlugin(t.Context(), "watched", watched.PluginDir, watched.PodResourcesSocket,
		"--topology-file=pcie", "--publish-only")
	must(t, err)
	s.awaitField(t, "watched", ".status.phase", "Observing")

	s.run(t, lab.Pod("left", 2, lab.Holding("islands", 0, 1), lab.WithCPUs(1)))
	s.run(t, lab.Pod("right", 2, lab.Holding("islands", 4, 5)))
	s.run(t, lab.Pod("routed", 4, lab.Plain, lab.On("railed"), lab.WithPolicy(names.Require)))
	must(t, s.Client.Create(t.Context(), lab.Pod("elsewhere", 0, lab.BoundTo("islands"), lab.WithCPUs(60))))
	for _, pod := range []*corev1.Pod{
		lab.Pod("waiting", 4, lab.On("islands"), lab.WithPolicy(names.Auto)),
		lab.Pod("hungry", 4, lab.On("islands"), lab.WithCPUs(8)),
	} {
		must(t, s.Client.Create(t.Context(), pod))
		_, err := s.AwaitTurnedAway(t.Context(), pod, "nodes are available")
		must(t, err)
	}
	_, err = s.AwaitEvent(t.Context(), s.pods[len(s.pods)-1], names.ReasonAssigned)
	must(t, err)
}

// awaitField waits for a field of a GPUTopology.
func (s *scene) awaitField(t *testing.T, node, path, want string) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error {
		got, err := s.Kubectl(t.Context(), "get", "gputopology", node, "--output=jsonpath={"+path+"}")
		if err == nil && got != want {
			err = fmt.Errorf("%s of %s is %q, want %q", path, node, got, want)
		}
		return err
	}))
}

func (s *scene) routes(t *testing.T) (facts []string) {
	ask := func(server, url, method, body string, paths ...string) {
		for _, path := range paths {
			status, _, err := lab.Request(t.Context(), method, url+path, body)
			must(t, err)
			facts = append(facts, fmt.Sprintf("%s: %s %s answers %d", server, method, path, status))
		}
	}
	const call = `{"Pod": {}, "NodeNames": [], "PodName": "absent", "PodNamespace": "default", "Node": "worn"}`
	ask("extender", s.extender.URL, http.MethodPost, call, "/filter", "/prioritize", "/bind", "/preempt")
	ask("extender", s.extender.URL, http.MethodGet, "", "/healthz", "/readyz")
	ask("extender's metrics", s.extender.MetricsURL, http.MethodGet, "", "/metrics", "/healthz", "/readyz")
	ask("plugin's metrics", s.worn.Plugin.MetricsURL, http.MethodGet, "", "/metrics", "/healthz", "/readyz")

	// The API server has called the webhook at these paths.
	const urls = "--output=jsonpath={.webhooks[*].clientConfig.url}"
	for url := range strings.FieldsSeq(s.MustKubectl(t, "get", "mutatingwebhookconfiguration", names.Project, urls)) {
		facts = append(facts, "webhook: POST /"+filepath.Base(url))
	}
	return facts
}

// metrics returns each metric's type, and each series without its value.
func (s *scene) metrics(t *testing.T) (facts []string) {
	daemons := map[string]*lab.Daemon{"extender": s.extender, "webhook": s.webhook, "plugin": s.worn.Plugin}
	for name, daemon := range daemons {
		page, err := daemon.Get(t.Context(), "/metrics")
		must(t, err)
		for line := range strings.SplitSeq(page, "\n") {
			if strings.HasPrefix(line, "# TYPE gpu_islands_") {
				facts = append(facts, name+": "+strings.TrimPrefix(line, "# TYPE "))
			} else if strings.HasPrefix(line, "gpu_islands_") {
				facts = append(facts, name+": "+line[:strings.LastIndex(line, " ")])
			}
		}
	}
	return facts
}

// marks returns the labels and annotations that the commands have written, and the reasons of their Events.
func (s *scene) marks(t *testing.T) (facts []string) {
	for _, object := range []string{"node/railed", "node/watched", "node/worn", "pod/routed"} {
		for _, fact := range values(t, object, s.MustKubectl(t, "get", object, "--output=json")) {
			if strings.Contains(fact, "."+names.KeyPrefix) && !strings.Contains(fact, names.RetryAnnotation) {
				facts = append(facts, fact)
			}
		}
	}
	const events = `--output=jsonpath={range .items[*]}{.reason} is {.type}, on a {.involvedObject.kind}{"\n"}{end}`
	for line := range strings.SplitSeq(s.MustKubectl(t, "get", "events", "--all-namespaces", events), "\n") {
		if strings.HasPrefix(line, "GPU") {
			facts = append(facts, "Event "+line)
		}
	}
	return facts
}

func (s *scene) json(t *testing.T) (facts []string) {
	trace := filepath.Join(t.TempDir(), "jobs.csv")
	must(t, os.WriteFile(trace, []byte("submission_time,duration,num_gpu\n0,10,4\n1,10,16\n"), 0o600))
	for _, command := range []string{
		"show", "show railed", "show -f dgx1-v100", "pods", "doctor",
		"explain waiting", "explain hungry", "explain routed", "explain --gpus 2",
		"pick -f dgx1-v100 --gpus 4 --busy 0,5",
		"simulate --fleet dgx1-v100=4 --jobs 50 --max-wait 1h",
		"simulate --fleet hgx-h100=4 --leaf-size 2 --trace " + trace,
	} {
		args := append(strings.Fields(command), "--output=json", "--kubeconfig="+s.Kubeconfig)
		// doctor exits with 3 for the faults that it finds.
		out, err := lab.Output(t.Context(), s.Command("kubectl-islands"), args...)
		if out == "" {
			t.Fatalf("%s printed nothing: %v", command, err)
		}
		facts = append(facts, fields(t, args[0], out)...)
	}
	return facts
}

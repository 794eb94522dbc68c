package parity

import (
	"context"
	"errors"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func runAll(t *testing.T, scenarios []Scenario) {
	for _, scenario := range scenarios {
		t.Run(scenario.Name, func(t *testing.T) { scenario.Run(t, cluster, site) })
	}
}

func TestRoutineWork(t *testing.T) { runAll(t, Routine) }

func TestChangesOfSize(t *testing.T) {
	train := Job("train", 2, 4).At(Islands, Left, Right)
	runAll(t, []Scenario{
		{
			Name:        "a node is lost",
			Fleet:       MixedFleet,
			Placed:      []Workload{train, Deployment("llm", 2, 4).At(NVSwitch, Left, Right)},
			Act:         func(s *Stage) { loseNode(s, NVSwitch) },
			Shortened:   ServiceMaxWait,
			StockStarts: map[string]int{"llm": 2},
		},
		{
			Name:   "a node joins",
			Fleet:  []Preset{Islands},
			Placed: []Workload{train},
			Act: func(s *Stage) {
				s.Submit(Deployment("llm", 1, 4))
				maps.Copy(s.Nodes, site.Nodes(s.T, []Preset{PCIe}))
				s.T.Cleanup(s.clear) // while the new node is still there to end its pods
			},
			Shortened:   ServiceMaxWait,
			StockStarts: map[string]int{"llm": 1},
			Ours:        []Expectation{AtDeadline("llm", 1)},
		},
		{
			Name:        "a service scales up beyond the islands",
			Fleet:       MixedFleet,
			Placed:      []Workload{Deployment("llm", 1, 4).At(Islands, Left), Job("train", 1, 4).At(Islands, Right)},
			Act:         func(s *Stage) { s.Scale("llm", 5) },
			Shortened:   ServiceMaxWait,
			StockStarts: map[string]int{"llm": 4},
			Ours:        []Expectation{Linked("llm", 2), AtDeadline("llm", 1)},
		},
	})
}

func TestSweepsAndGangs(t *testing.T) {
	withSubdomain := func(pod *corev1.Pod) { pod.Spec.Subdomain = "workers" }
	runAll(t, []Scenario{
		{
			// As a gang it would wait for the Jobs, since it fits once they have ended.
			Name:        "a sweep behind Jobs",
			Fleet:       MixedFleet,
			Placed:      JobsOnAllLinks,
			Act:         func(s *Stage) { s.Submit(IndexedJob("sweep", 5, 2).With(Brief)) },
			Shortened:   DefaultMaxWait,
			StockStarts: map[string]int{"sweep": 5},
			Ours:        []Expectation{AtDeadline("sweep", 5)},
		},
		{
			Name:  "a sweep larger than its quota",
			Fleet: MixedFleet,
			Act: func(s *Stage) {
				s.kubectl("create", "quota", "gpus", "--hard=requests."+names.GPUResource+"=8")
				s.kubectl("wait", "quota/gpus", "--for=jsonpath={.status.used}")
				s.create(IndexedJob("sweep", 3, 4).With(Brief))
			},
			StockStarts: map[string]int{"sweep": 3},
			Ours:        []Expectation{Promptly("sweep", 3), Linked("sweep", 3)},
		},
		{
			Name:        "an inferred gang that can never fit",
			Fleet:       MixedFleet,
			Placed:      ServicesOnAllLinks,
			Act:         func(s *Stage) { s.Submit(IndexedJob("workers", 3, 4).With(withSubdomain)) },
			StockStarts: map[string]int{"workers": 2},
			Ours:        []Expectation{Promptly("workers", 2)},
		},
		{
			Name:   "a declared gang that does not fit",
			Fleet:  MixedFleet,
			Placed: ServicesOnAllLinks,
			Act: func(s *Stage) {
				s.Submit(Job("workers", 3, 4).With(lab.InGang("workers", 3)))
			},
			StockStarts: map[string]int{"workers": 2},
			KeptOut:     "workers",
		},
	})
}

func TestAFullCluster(t *testing.T) {
	pairs := []topology.Set{topology.SetOf(0, 1), topology.SetOf(2, 3), topology.SetOf(4, 5)}
	runAll(t, []Scenario{
		{
			Name:  "mixed priorities",
			Fleet: []Preset{Islands, NVSwitch},
			Placed: []Workload{
				Deployment("llm", 1, 8).Guarded().At(NVSwitch, Whole),
				Job("scavenger", 3, 2).With(OfPriority(Low)).At(Islands, pairs...),
			},
			Act:         func(s *Stage) { s.Submit(Job("urgent", 1, 4).With(OfPriority(High))) },
			StockStarts: map[string]int{"urgent": 1},
			Ours:        []Expectation{Linked("urgent", 1), OnlyVictims("scavenger", 1)},
		},
		{
			Name:   "a rolling update",
			Fleet:  []Preset{Islands},
			Placed: []Workload{Deployment("llm", 2, 4).At(Islands, Left, Right)},
			Act: func(s *Stage) {
				s.Submit(Job("tune", 1, 4))
				s.Update("llm")
				// Under stock, the Job and the replacements race for each island.
				s.Await(func(o Outcome) error {
					if len(o.started("llm")) < 2 && len(o.started("tune")) == 0 {
						return errors.New("the update is under way")
					}
					return nil
				})
			},
			KeptOut: "tune",
			Ours:    []Expectation{Linked("llm", 2)},
		},
	})
}

// loseNode stops a node's kubelet and plugin, and does at once what kube-controller-manager would do within minutes:
// it marks the node as unreachable, and deletes the pods there. With no kubelet, those never finish terminating.
func loseNode(s *Stage, preset Preset) {
	node := site.nodes[s.Nodes[preset]]
	node.Stop()
	node.Plugin.Kill()
	s.kubectl("patch", "node", node.Name, "--subresource=status",
		`--patch={"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	s.kubectl("taint", "node", node.Name, corev1.TaintNodeUnreachable+":NoSchedule",
		corev1.TaintNodeUnreachable+":NoExecute")
	onNode := client.MatchingFields{"spec.nodeName": node.Name}
	s.must(s.Client.DeleteAllOf(s.T.Context(), &corev1.Pod{}, onNode))
	s.T.Cleanup(func() {
		ctx := context.WithoutCancel(s.T.Context())
		s.must(s.Client.DeleteAllOf(ctx, &corev1.Pod{}, onNode, client.GracePeriodSeconds(0)))
	})
}

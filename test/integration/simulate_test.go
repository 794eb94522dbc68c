package integration

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// Pod i arrives at the time 2i, and ends just before the arrival that is named. None has to wait.
func TestTheSimulatorAgreesWithTheScheduler(t *testing.T) {
	const lasts = 99
	jobs := []struct{ gpus, endsBefore int }{
		{1, lasts}, {2, 6}, {4, 9}, {3, lasts}, {1, 7}, {2, lasts}, {5, 10},
		{2, lasts}, {4, lasts}, {3, 12}, {4, lasts}, {2, lasts}, {5, lasts},
	}
	presets := []string{"dgx1-v100", "two-islands", "bridged-pairs", "pcie"}
	log := []byte("submission_time,duration,num_gpu\n")
	for i, job := range jobs {
		log = fmt.Appendf(log, "%d,%d,%d\n", 2*i, 2*(job.endsBefore-i)-1, job.gpus)
	}
	out := filepath.Join(t.TempDir(), "placements.csv")
	islands(t, "simulate", "--fleet", strings.Join(presets, "=1,")+"=1", "--trace", writeFile(t, "", string(log)),
		"--policy=prefer", "--placements", out)
	written, err := os.ReadFile(out)
	must(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(written))).ReadAll()
	must(t, err)

	var nodes []*lab.Node
	var nodeNames []string
	for _, preset := range presets {
		nodes = append(nodes, addNode(t, preset))
		nodeNames = append(nodeNames, nodes[len(nodes)-1].Name)
	}
	wantWords(t, islands(t, "simulate", "--jobs=50"), " like node-", "Jobs: 50 made up")

	// Among equal nodes the simulator takes the lowest, and kube-scheduler the one that its own scores favour.
	lowestAmongEquals := func(pod *corev1.Pod) {
		lab.Annotated(names.PackingAnnotation, "true")(pod)
		preferred := &pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		for i, name := range nodeNames {
			*preferred = append(*preferred, corev1.PreferredSchedulingTerm{
				Weight: int32(100 - 30*i), Preference: lab.NodesNamed(name).NodeSelectorTerms[0],
			})
		}
	}
	pods, qualities, busy := make([]*corev1.Pod, len(jobs)), map[string]bool{}, map[string]int{}
	for i, job := range jobs {
		for k, earlier := range jobs {
			if earlier.endsBefore == i {
				node := pods[k].Spec.NodeName
				must(t, cluster.Remove(t.Context(), pods[k]))
				busy[node] -= earlier.gpus
				awaitVerdict(t, extender, lab.Pod("probe", 8-busy[node], lab.WithPolicy(names.Prefer)), node, "")
			}
		}
		row := rows[1+i]
		node, err := strconv.Atoi(row[1])
		must(t, err)
		pods[i] = submit(t, job.gpus, lab.On(nodeNames...), lowestAmongEquals, lab.WithPolicy(names.Prefer))
		wantGPUs(t, pods[i], nodes[node], strings.ReplaceAll(row[2], " ", ","))
		busy[nodeNames[node]] += job.gpus
		qualities[pods[i].Annotations[names.QualityAnnotation]] = true
	}
	if len(qualities) < len([]topology.Quality{topology.Linked, topology.Connected, topology.Split}) {
		t.Errorf("the scenario has only the qualities %v", qualities)
	}
}

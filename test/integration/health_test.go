package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestAFaultShowsEverywhereAndOutlastsARestart(t *testing.T) {
	file := writeMatrix(t, "")
	node := addNode(t, file, "--recovery-time=1h")
	pod, uuid := hold(t, node, []int{1}), inventory.MadeUpUUID(node.Name, 1)
	writeMatrix(t, file, "simulate GPU1 xid 79", "simulate GPU4 xid 13")
	wantDevices(t, node.Kubelet, names.GPUResource, 7)
	awaitRow(t, node.Name, "8 7 4 1 [0-3] [4-7] Serving")

	fault := getReport(t, node.Name).Status.Unhealthy[0]
	const reason = "XID 79: the GPU has fallen off the bus"
	if fault.UUID != uuid || fault.Reason != reason || fault.Since.IsZero() {
		t.Fatalf("%+v", fault)
	}
	since := fault.Since.UTC().Format(time.RFC3339)
	wantEvent(t, getNode(t, node.Name), names.ReasonUnhealthy, uuid, since, reason)
	wantEvent(t, pod, names.ReasonUnhealthy, uuid, reason)
	wantWords(t, islands(t, "show", node.Name), "unhealthy default/"+pod.Name+" "+since+" "+reason)
	wantWords(t, islands(t, "show"), "GPU1 since "+since+": "+reason)
	wantWords(t, metricsOf(t, node.Plugin), "gpu_islands_unhealthy_gpus 1\n",
		fmt.Sprintf(`gpu_islands_unhealthy_since_timestamp_seconds{cause="XID",gpu="1",uuid=%q,xid="79"} %v`,
			uuid, float64(fault.Since.Unix())))

	must(t, node.Plugin.Stop())
	writeMatrix(t, file)
	must(t, cluster.Remove(t.Context(), pod))
	must(t, node.Plugin.Start())
	wantGPUs(t, submit(t, 4, lab.On(node.Name)), node, "4,5,6,7")
	if after := getReport(t, node.Name).Status.Unhealthy; len(after) != 1 || !after[0].Since.Equal(&fault.Since) {
		t.Errorf("after a restart: %+v", after)
	}
}

func TestALostGPUTakesItsReplicasAndSlicesAndComesBack(t *testing.T) {
	const slices = "simulate GPU7 mig 1g.5gb 1g.5gb"
	file := writeMatrix(t, "", slices)
	config := writeFile(t, "", timeSliced)
	node := addSharedNode(t, file, "--recovery-time=1s", "--mig-strategy=mixed", "--config-file="+config)
	writeMatrix(t, file, slices, "simulate GPU0 lost", "simulate GPU7 needs reset")
	wantDevices(t, node.Kubelet, names.GPUResource, 6*4)
	wantDevices(t, node.Kubelet, "nvidia.com/mig-1g.5gb", 0)

	writeMatrix(t, file, slices)
	wantDevices(t, node.Kubelet, names.GPUResource, 7*4)
	wantDevices(t, node.Kubelet, "nvidia.com/mig-1g.5gb", 2)
	wantEvent(t, getNode(t, node.Name), names.ReasonRecovered, "GPU 7 (")
}

func TestADegradedLinkChangesPlacementAndWarnsItsPods(t *testing.T) {
	file := writeMatrix(t, "")
	node := addNode(t, file)
	setLink := func(i, j int, link topology.Link) {
		preset, _ := topology.Preset("two-islands")
		spec := preset.Spec()
		spec.Links[i][j], spec.Links[j][i] = link, link
		changed, err := topology.New(spec)
		must(t, err)
		writeFile(t, file, changed.String())
	}
	setLink(0, 1, topology.NV(1))
	wantEvent(t, getNode(t, node.Name), names.ReasonLinkDegraded, "GPUs 0,1 went from NV2 to NV1")
	until(t, func() error {
		if report := getReport(t, node.Name); len(report.Status.DegradedLinks) != 1 {
			return fmt.Errorf("%+v", report.Status)
		}
		return nil
	})
	wantWords(t, islands(t, "show", node.Name), "GPU0 to GPU1 was NV2 and is now NV1")
	wantWords(t, metricsOf(t, node.Plugin), "gpu_islands_degraded_links 1\n")
	struck, spared := hold(t, node, []int{4, 5}), hold(t, node, []int{6, 7})

	setLink(4, 5, topology.Link{Kind: topology.PHB})
	wantEvent(t, struck, names.ReasonLinkDegraded, "GPUs 4,5 went from NV2 to PHB", "split")
	wantEvent(t, getNode(t, node.Name), names.ReasonLinkRestored, "GPUs 0,1")
	awaitMarks(t, node.Name, "[[0,1,2,3],[4,6,7],[5,6,7]] 4 nvlink")
	events := kubectl(t, "get", "events", "--field-selector=involvedObject.name="+spared.Name)
	if strings.Contains(events, names.ReasonLinkDegraded) {
		t.Errorf("a pod without that link was warned:\n%s", events)
	}
	must(t, cluster.Remove(t.Context(), struck, spared))
	hold(t, node, []int{0})
	waiting := submit(t, 4, lab.On(node.Name))
	wantTurnedAway(t, waiting, "waiting for 4 NVLinked GPUs")
	writeMatrix(t, file)
	wantGPUs(t, waiting, node, "4,5,6,7")
}

func TestCordon(t *testing.T) {
	node := addNode(t, "two-islands")
	running := hold(t, node, []int{0})
	cordon := func(value string) {
		kubectl(t, "annotate", "--overwrite", "node", node.Name, names.CordonAnnotation+value)
	}
	cordon("=0, " + inventory.MadeUpUUID(node.Name, 5) + ",9")
	wantDevices(t, node.Kubelet, names.GPUResource, 6)
	wantEvent(t, getNode(t, node.Name), names.ReasonConfigInvalid, `names "9"`)
	wantEvent(t, getNode(t, node.Name), names.ReasonCordoned, "GPU 5 (")
	awaitRow(t, node.Name, "Tesla V100-SXM2-32GB 8 6 3 2 [0-3] [4-7] Serving")
	wantWords(t, islands(t, "show", node.Name), "cordoned default/"+running.Name)

	waiting := submit(t, 4, lab.On(node.Name), lab.WithPolicy(names.Require))
	wantTurnedAway(t, waiting, "which this node cannot give")
	cordon("-")
	wantGPUs(t, waiting, node, "4,5,6,7")
	must(t, cluster.AwaitPhase(t.Context(), running, corev1.PodRunning))
}

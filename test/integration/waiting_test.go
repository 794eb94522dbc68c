package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestMaxWaitTurnsAutoIntoPrefer(t *testing.T) {
	node, _ := fragmented(t)
	strict := submit(t, 4, lab.On(node.Name), required, lab.Annotated(names.MaxWaitAnnotation, "1ms"))
	wantTurnedAway(t, strict, "waiting for 4 NVLinked GPUs")

	// The wait outlasts the tries that follow the first writes to the pod.
	const maxWait = 8 * time.Second
	reportedOnce := refuseLaterReports(t)
	submitted := time.Now()
	pod := submit(t, 4, lab.On(node.Name), lab.Annotated(names.MaxWaitAnnotation, maxWait.String()), reportedOnce)
	wantGPUs(t, pod, node, "2,3,6,7")
	waited := time.Since(submitted)
	if waited < maxWait || pod.Annotations[names.RetryAnnotation] == "" {
		t.Errorf("the pod ran after %v, with annotations %v", waited, pod.Annotations)
	}
	_, err := cluster.AwaitEvent(t.Context(), pod, names.ReasonSplit)
	must(t, err)
	wantTurnedAway(t, strict, "")
}

// Nothing else that kube-scheduler watches changes here, so only the extender's wake-up starts the pod in time.
func TestAChangeOfHealthWakesAWaitingPod(t *testing.T) {
	reportedOnce := refuseLaterReports(t)
	for name, meanwhile := range map[string]func(change func()){
		"the extender sees it": func(change func()) { change() },
		"the extender is down": func(change func()) {
			extender.Kill()
			change()
			must(t, errors.Join(extender.Start(), extender.AwaitReady(t.Context())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := addOtherNode(t)
			report := handWritten(t, node.Name, "two-islands")
			report.Status.Unhealthy = []v1alpha1.UnhealthyGPU{
				{UUID: report.Spec.GPUs[0].UUID}, {UUID: report.Spec.GPUs[4].UUID},
			}
			must(t, cluster.Client.Create(t.Context(), report))
			awaitVerdict(t, extender, lab.Pod("probe", 8), node.Name, "too few GPUs")

			pod := submit(t, 4, lab.On(node.Name), lab.WithPolicy(names.Require), reportedOnce)
			wantTurnedAway(t, pod, "which this node cannot give")
			must(t, cluster.AwaitParked(t.Context(), pod))
			meanwhile(func() {
				report.Status.Unhealthy = nil
				must(t, cluster.Client.Update(t.Context(), report))
			})
			must(t, cluster.AwaitRunning(t.Context(), pod))
			if pod.Annotations[names.RetryAnnotation] == "" || pod.Annotations[names.QualityAnnotation] != "linked" {
				t.Errorf("annotations: %v", pod.Annotations)
			}
		})
	}
}

func TestAutoWaitsOnlyWhileSomeNodeCouldLink(t *testing.T) {
	islands, pairs := addNode(t, "two-islands"), addNode(t, "bridged-pairs")
	wantGPUs(t, submit(t, 8, lab.On(islands.Name)), islands, "0,1,2,3,4,5,6,7")
	wantGPUs(t, submit(t, 4, lab.On(pairs.Name)), pairs, "0,1,2,3")

	pod := submit(t, 4, lab.On(islands.Name, pairs.Name))
	wantTurnedAway(t, pod, "waiting for 4 NVLinked GPUs")
	kubectl(t, "taint", "node", islands.Name, "retired:NoSchedule")
	wantGPUs(t, pod, pairs, "4,5,6,7")
}

func TestAPluginsRestartMakesNoPodSettle(t *testing.T) {
	islands, _ := fragmented(t)
	pairs := addNode(t, "bridged-pairs")
	must(t, islands.Plugin.Stop())
	until(t, func() error {
		if gpus := getNode(t, islands.Name).Status.Allocatable[names.GPUResource]; !gpus.IsZero() {
			return errors.New("the GPUs are still allocatable")
		}
		return nil
	})
	wantTurnedAway(t, submit(t, 4, lab.On(islands.Name, pairs.Name)), "waiting for 4 NVLinked GPUs")
}

func TestANodesLabelSetsThePolicy(t *testing.T) {
	node, _ := fragmented(t)
	pod := submit(t, 4, lab.On(node.Name))
	wantTurnedAway(t, pod, "waiting for 4 NVLinked GPUs")
	kubectl(t, "label", "node", node.Name, names.PolicyLabel+"=prefer")
	wantGPUs(t, pod, node, "2,3,6,7")
}

func TestTheClustersDefaults(t *testing.T) {
	node, _ := fragmented(t)
	pod := lab.Pod("probe", 4, lab.On(node.Name))
	for flag, want := range map[string]string{
		"--default-policy=auto":   "waiting for 4 NVLinked GPUs",
		"--default-policy=prefer": "",
		"--default-max-wait=0s":   "",
	} {
		second, err := cluster.StartExtender(t.Context(), unique("extender"), flag)
		must(t, err)
		must(t, second.AwaitReady(t.Context()))
		awaitVerdict(t, second, pod, node.Name, want)
		must(t, second.Stop())
	}
}

func TestAMistypedAnnotationHoldsUpOnlyItsPod(t *testing.T) {
	node := addNode(t, "two-islands")
	policy := submit(t, 4, lab.On(node.Name), lab.WithPolicy("required"))
	wait := submit(t, 4, lab.On(node.Name), lab.Annotated(names.MaxWaitAnnotation, "10"))
	wantTurnedAway(t, policy,
		`annotation gpu-islands.io/policy: unknown policy "required": use auto, require or prefer`)
	wantTurnedAway(t, wait, `annotation gpu-islands.io/max-wait: invalid duration "10"`)

	wantGPUs(t, submit(t, 4, lab.On(node.Name)), node, "0,1,2,3")
	kubectl(t, "annotate", "--overwrite", "pod", policy.Name, names.PolicyAnnotation+"=require")
	wantGPUs(t, policy, node, "4,5,6,7")
}

func TestOtherPluginsNodesRankBetweenLinkedAndSplit(t *testing.T) {
	linked, split, other := addNode(t, "two-islands"), addNode(t, "pcie"), addOtherNode(t)
	for _, want := range []string{linked.Name, linked.Name, other.Name, other.Name, split.Name} {
		pod := submit(t, 4, lab.On(linked.Name, split.Name, other.Name), lab.WithPolicy(names.Prefer))
		must(t, cluster.AwaitRunning(t.Context(), pod))
		_, promised := pod.Annotations[names.GPUsAnnotation]
		if pod.Spec.NodeName != want || promised == (want == other.Name) {
			t.Fatalf("a pod landed on %s with %v, want %s", pod.Spec.NodeName, pod.Annotations, want)
		}
	}
}

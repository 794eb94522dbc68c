package workloads

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/kueue"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// addQueue creates the example's, and waits until it is active.
func (s *site) addQueue(edits ...string) {
	s.Helper()
	s.apply("kueue/queue", edits...)
	s.kubectl("wait", "--for=condition=Active", "localqueue/gpus")
}

// addTopologyAwareQueue also waits until the webhook knows the queue.
func (s *site) addTopologyAwareQueue(edits ...string) {
	s.Helper()
	s.addQueue(edits...)
	s.until(func() error {
		out := s.kubectl("create", "--dry-run=server", "--output=json", "--filename=testdata/workload.yaml")
		if !strings.Contains(out, "gpu-islands.io/require-2") {
			return errors.New("a Workload would ask for no sets")
		}
		return nil
	})
}

// submit creates a Job of so many pods and GPUs. More edits of the example may follow.
func (s *site) submit(name string, pods, gpus int, edits ...string) client.Object {
	s.Helper()
	return s.apply("kueue/job", append(edits,
		"queued", name, ": 3", fmt.Sprint(": ", pods), "gpu: 4", fmt.Sprint("gpu: ", gpus))...)
}

func annotated(key, value string) []string {
	return []string{"  template:\n", fmt.Sprintf("  template:\n    metadata: {annotations: {%s: %s}}\n", key, value)}
}

// wantWorkload waits until a part of the Job's Workload has the words.
func (s *site) wantWorkload(job client.Object, path, words string) {
	s.Helper()
	s.until(func() error {
		got := s.kubectl("get", "workloads", "-l", "kueue.x-k8s.io/job-uid="+string(job.GetUID()),
			"-o", "jsonpath={.items[*]"+path+"}")
		if !strings.Contains(got, words) {
			return fmt.Errorf("the Workload of %s has %q, want %q", job.GetName(), got, words)
		}
		return nil
	})
}

func (s *site) wantKept(job client.Object, resource string) {
	s.Helper()
	s.wantWorkload(job, ".status.conditions[*].message", resource)
}

func TestKueueSplitsNoJobOfASeededMix(t *testing.T) {
	s := newSite(t, "two-islands", "two-islands", "dgx1-v100", "pcie")
	s.addTopologyAwareQueue()
	random, jobs, sizes := rand.New(rand.NewPCG(1, 1)), []client.Object{}, map[string]int{}
	submit := func() {
		name, pods := fmt.Sprintf("job-%02d", len(sizes)), []int{1, 1, 1, 2, 3}[random.IntN(5)]
		jobs, sizes[name] = append(jobs, s.submit(name, pods, []int{1, 2, 4, 4}[random.IntN(4)])), pods
	}
	for range 12 {
		submit()
	}
	// One Job that has started ends at a time, so the others find the nodes ever more broken up.
	for len(jobs) > 0 {
		var started []client.Object
		s.until(func() error {
			started = slices.DeleteFunc(slices.Clone(jobs), func(job client.Object) bool {
				return len(s.pods(job.GetName())) == 0
			})
			if len(started) == 0 {
				return errors.New("no Job is admitted")
			}
			return nil
		})
		for _, job := range started {
			s.want(job.GetName(), fmt.Sprint(sizes[job.GetName()], " linked"))
		}
		ended := started[random.IntN(len(started))]
		s.remove(ended)
		if jobs = slices.DeleteFunc(jobs, func(job client.Object) bool { return job == ended }); len(sizes) < 30 {
			submit()
		}
	}
}

func TestKueueKeepsAJobUntilItsSetsAreFree(t *testing.T) {
	s := newSite(t, "two-islands", "two-islands", "pcie")
	s.addTopologyAwareQueue()
	s.hold(0, 0)
	holder := s.hold(0, 4)
	job := s.apply("kueue/job")
	s.wantKept(job, "gpu-islands.io/auto-4")
	s.remove(holder)
	s.wantOn(s.want("queued", "3 linked"), 0, 1, 1)

	strict := s.submit("strict", 1, 4, annotated(names.PolicyAnnotation, "require")...)
	s.wantKept(strict, "gpu-islands.io/require-4")
	s.submit("impatient", 1, 4, annotated(names.MaxWaitAnnotation, "2s")...)
	s.want("impatient", "1 split")
	s.remove(job)
	s.want("strict", "1 linked")
}

func TestKueueKeepsNoJobForAFlavorWithTooLittleQuota(t *testing.T) {
	s := newSite(t, "two-islands model=linked", "two-islands model=linked", "pcie model=cheap", "pcie model=cheap")
	s.apply("kueue/queue", "gpu-nodes", "linked", `gpu-islands.io/enabled: "true"`, "model: linked",
		"name: gpus", "name: unused", "clusterQueue: gpus", "clusterQueue: unused", "hosts", "linked-hosts")
	s.addTopologyAwareQueue(`gpu-islands.io/enabled: "true"`, "model: cheap", "      flavors:\n",
		"      flavors:\n        - {name: linked, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}\n")
	s.apply("kueue/job")
	s.want("queued", "3 split")
}

func TestAJobThatWaitedForItsQueueAsksForSetsToo(t *testing.T) {
	s := newSite(t, "two-islands")
	job := s.submit("early", 1, 4)
	s.wantKept(job, "doesn't exist")
	s.addQueue("namespaceSelector: {}", "namespaceSelector: {matchLabels: {never: matches}}")
	s.wantWorkload(job, ".spec.podSets[0].template.spec.overhead", "auto-4")
}

func TestKueueStillPreemptsOnANodeThatLinksAllItsGPUs(t *testing.T) {
	s := newSite(t, "hgx-h100")
	s.addTopologyAwareQueue("  resourceGroups:",
		"  preemption: {withinClusterQueue: LowerPriority}\n  resourceGroups:")
	s.create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 100})
	s.submit("small", 5, 1)
	s.want("small", "5 linked")
	s.submit("urgent", 1, 4, "restartPolicy:", "priorityClassName: urgent\n      restartPolicy:")
	s.want("urgent", "1 linked")
}

func TestKueuesJobsGoOnWhenPlacementIsSwitchedOff(t *testing.T) {
	s := newSite(t, "two-islands", "pcie")
	s.addTopologyAwareQueue()
	s.hold(0, 0, 4)
	s.wantKept(s.submit("kept", 1, 4), "gpu-islands.io/auto-4")
	turn := func(on string) {
		_, err := cluster.Kubectl(context.WithoutCancel(t.Context()), "annotate", "--overwrite", "-n", lab.Namespace,
			"configmap", names.DefaultsConfigMap, names.PassThroughAnnotation+"="+on)
		must(t, err)
	}
	turn("true")
	t.Cleanup(func() { turn("false") })
	s.want("kept", "1 unplaced")
}

func TestAWorkloadKeepsItsRuntimeClassesOverhead(t *testing.T) {
	s := newSite(t, "two-islands")
	s.addTopologyAwareQueue()
	overhead := &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	s.create(&nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "heavy"}, Handler: "heavy", Overhead: overhead})
	job := s.submit("heavy", 1, 4, "restartPolicy:", "runtimeClassName: heavy\n      restartPolicy:")
	s.wantWorkload(job, ".spec.podSets[0].template.spec.overhead", `{"cpu":"1","gpu-islands.io/auto-4":"1"}`)
}

func TestUnderPlainQuotaAJobStartsWhole(t *testing.T) {
	startsWhole(t, "queued", 3, func(s *site) {
		s.addQueue("topologyName: hosts", "")
		s.apply("kueue/job")
	})
}

func TestKueuesPodGroupStartsWhole(t *testing.T) {
	startsWhole(t, "member", 3, func(s *site) {
		s.addQueue("topologyName: hosts", "")
		for i := range 3 {
			pod := lab.Pod(fmt.Sprint("member-", i), 4, lab.Plain, lab.Annotated(names.KueueGroupSizeAnnotation, "3"))
			pod.Namespace = s.namespace
			pod.Labels = map[string]string{names.KueueGroupKey: "group", "kueue.x-k8s.io/queue-name": "gpus"}
			must(t, cluster.Client.Create(t.Context(), pod))
		}
		s.Cleanup(func() {
			_, err := cluster.Kubectl(context.WithoutCancel(t.Context()), "delete", "workload/group", "-n", s.namespace)
			must(t, err)
		})
	})
}

func TestAnUninstallLeavesOnlyTheCountsThatAreAskedFor(t *testing.T) {
	s := newSite(t, "two-islands")
	s.addTopologyAwareQueue()
	ended := s.submit("ended", 1, 2)
	s.want("ended", "1 linked")
	s.submit("running", 1, 4)
	s.want("running", "1 linked")
	s.remove(ended)

	extender.Kill()
	defer s.restartExtender()
	api, err := daemon.NewClient(cluster.Config)
	must(t, errors.Join(err, kueue.RemoveCounts(t.Context(), api)))
	got := s.kubectl("get", "nodes", "--output=jsonpath={.items[*].status.allocatable}")
	if strings.Count(got, names.KeyPrefix) != 1 || !strings.Contains(got, `"gpu-islands.io/auto-4":"64"`) {
		t.Errorf("the node has %s", got)
	}
}

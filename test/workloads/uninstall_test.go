package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/uninstall"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// hookClient has the rights of the chart's uninstall hook.
func (s *site) hookClient() client.Client {
	s.Helper()
	manifests, err := lab.Output(s.Context(), cluster.Tool("helm"), "template", "gpu-islands", cluster.Chart(),
		"--namespace", lab.Namespace, "--show-only=templates/uninstall.yaml")
	path := filepath.Join(s.TempDir(), "hook.yaml")
	must(s, errors.Join(err, os.WriteFile(path, []byte(manifests), 0o600)))
	objects, err := lab.ReadManifests(path)
	must(s, err)
	for _, object := range objects {
		if object.GetKind() != "Job" {
			must(s, cluster.Client.Create(s.Context(), object))
			s.Cleanup(func() { s.remove(object) })
		}
	}
	kubeconfig, err := cluster.Account(s.Context(), "gpu-islands-uninstall", "hook", nil)
	must(s, err)
	api, err := lab.ClientFor(kubeconfig)
	must(s, err)
	s.until(func() error { return api.List(s.Context(), &corev1.NodeList{}) })
	return sparing{api}
}

// sparing really deletes only pods, so that the suite keeps its webhook. It also spares the pods whose names begin with
// "interrupted", as a hook would that ended just before.
type sparing struct{ client.Client }

func (s sparing) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if _, isPod := object.(*corev1.Pod); !isPod || strings.HasPrefix(object.GetName(), "interrupted") {
		options = append(options, client.DryRunAll)
	}
	return s.Client.Delete(ctx, object, options...)
}

// wantWaiting waits until exactly so many pods without a node have these schedulers.
func (s *site) wantWaiting(want map[string]int) {
	s.Helper()
	s.until(func() error {
		got := map[string]int{}
		for _, pod := range s.pods("") {
			if pod.Spec.NodeName == "" && pod.Spec.SchedulingGates == nil {
				got[pod.Spec.SchedulerName]++
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the waiting pods' schedulers are %v, want %v", got, want)
		}
		return nil
	})
}

func TestAnUninstallHandsAJobsWaitingPodsBackWithoutAFailure(t *testing.T) {
	s := newSite(t, "two-islands model=linked")
	s.addTopologyAwareQueue(`gpu-islands.io/enabled: "true"`, "model: linked")
	// Kueue admits this and chooses its node. Its pod then waits for a volume.
	queued := s.submit("queued", 1, 2, "  completions", "  backoffLimit: 0\n  completions",
		"Never\n", "Never\n      volumes: [{name: data, persistentVolumeClaim: {claimName: absent}}]\n")
	s.wantWaiting(map[string]int{names.Project: 1})
	half := s.plainJob("half", "completions: 2, parallelism: 2", 8)
	running := s.want("half", "1 split, 1 waiting")
	running = slices.DeleteFunc(running, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	// The node is given back, or the hook would wait for the end of a plugin that has no DaemonSet here.
	s.kubectl("label", "node", s.nodes[0].Name, names.EnabledLabel+"-")

	const disruption = "onPodConditions: [{type: DisruptionTarget}]"
	jobs := []client.Object{
		half,
		s.plainJob("interrupted", "completions: 1", 2),
		s.plainJob("per-index", "completions: 2, parallelism: 2, completionMode: Indexed, backoffLimitPerIndex: 0", 2),
		s.plainJob("policy", "podFailurePolicy: {rules: [{action: FailJob, "+disruption+"}]}", 2),
		queued,
	}
	set := s.manifest(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set}, spec: {
		replicatedJobs: [{name: workers, template: {spec: {backoffLimit: 0, completions: 2, parallelism: 2, ` +
		podTemplate(2) + `}}}]}}`)
	s.wantWaiting(map[string]int{names.Project: 8})

	s.Cleanup(func() {
		ctx := context.WithoutCancel(s.Context())
		_, err := cluster.Kubectl(ctx, "annotate", "configmap", "--namespace", lab.Namespace, names.DefaultsConfigMap,
			names.PassThroughAnnotation+"-")
		must(s, errors.Join(err, cluster.AwaitRouting(ctx, s.namespace, true)))
	})
	// In a cluster the webhook is gone before any pod is deleted. Here the switch has to reach it by then.
	cluster.MustKubectl(s, "annotate", "configmap", "--namespace", lab.Namespace, names.DefaultsConfigMap,
		"--overwrite", names.PassThroughAnnotation+"=true")
	must(s, cluster.AwaitRouting(s.Context(), s.namespace, false))
	must(s, uninstall.Run(s.Context(), s.hookClient(), lab.Namespace))
	s.wantWaiting(map[string]int{corev1.DefaultSchedulerName: 8})

	jobs = append(jobs, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: set.GetName() + "-workers-0"}})
	for _, object := range jobs {
		var job batchv1.Job
		must(s, cluster.Client.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: object.GetName()}, &job))
		failed := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget
		})
		if failed || job.Status.Failed > 0 || len(job.Status.UncountedTerminatedPods.Failed) > 0 {
			s.Errorf("%s has counted a failure: %+v", job.Name, job.Status)
		}
	}
	if after := s.pods(running[0].Name); len(after) != 1 || after[0].Status.Phase != corev1.PodRunning {
		s.Errorf("the pod that ran is now %v", after)
	}
}

func podTemplate(gpus int) string {
	return fmt.Sprintf(`template: {spec: {restartPolicy: Never, containers: [
		{name: main, image: %q, resources: {limits: {nvidia.com/gpu: %d}}}]}}`, lab.Image, gpus)
}

// plainJob creates a Job that fails with its first pod.
func (s *site) plainJob(name, spec string, gpus int) client.Object {
	s.Helper()
	return s.manifest(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
		spec: {backoffLimit: 0, %s, %s}}`, name, spec, podTemplate(gpus)))
}

// manifest creates an object from YAML.
func (s *site) manifest(text string) client.Object {
	s.Helper()
	object := &unstructured.Unstructured{}
	must(s, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), object))
	s.create(object)
	return object
}

package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// waitingJob creates a Job that fails with its first pod, and waits until that pod is turned away with the words.
func waitingJob(t *testing.T, model *corev1.Pod, words string) *batchv1.Job {
	t.Helper()
	job := &batchv1.Job{ObjectMeta: model.ObjectMeta, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}
	job.Spec.Template.Annotations = model.Annotations
	job.Spec.Template.Spec = model.Spec
	must(t, cluster.Client.Create(t.Context(), job))
	pod := awaitPods(t, 1, client.MatchingLabels{batchv1.JobNameLabel: job.Name})[0]
	_, err := cluster.AwaitTurnedAway(t.Context(), pod, words)
	must(t, err)
	if pod.Spec.SchedulerName != names.Project {
		t.Fatalf("the Job's pod went to %s", pod.Spec.SchedulerName)
	}
	return job
}

// uninstallChart returns all that helm prints.
func uninstallChart(t *testing.T) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), cluster.Tool("helm"), "uninstall", "gpu-islands", "--wait",
		"--timeout=150s", "--kubeconfig", cluster.Kubeconfig, "--namespace", lab.Namespace).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// wantHandedBack checks that the Job's pod now waits for the default scheduler, and that no failure was counted.
func wantHandedBack(t *testing.T, job *batchv1.Job) {
	t.Helper()
	must(t, lab.Until(t.Context(), func() error {
		var pods corev1.PodList
		err := cluster.Client.List(t.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: job.Name})
		if len(pods.Items) != 1 || pods.Items[0].Spec.SchedulerName != corev1.DefaultSchedulerName {
			return errors.Join(err, fmt.Errorf("the Job's pods are %v", pods.Items))
		}
		return nil
	}))
	must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(job), job))
	if job.Status.Failed > 0 || job.Status.Conditions != nil {
		t.Errorf("the Job has %+v", job.Status)
	}
}

// wantShownAsLeft checks each place in which a user learns that an uninstall has left a bare pod waiting.
func wantShownAsLeft(t *testing.T, pod *corev1.Pod, helmOutput string) {
	t.Helper()
	_, err := cluster.AwaitEvent(t.Context(), pod, names.ReasonStranded)
	must(t, err)
	islands := func(args ...string) string {
		args = append(args, "--kubeconfig", cluster.Kubeconfig)
		out, err := lab.Output(t.Context(), cluster.Command("kubectl-islands"), args...)
		must(t, err)
		return out
	}
	key := client.ObjectKeyFromObject(pod).String()
	for text, words := range map[string]string{
		helmOutput:                   key + ": no controller would replace it",
		islands("explain", pod.Name): "The scheduler gpu-islands is not running: it is not installed.",
		islands("queue"):             "1 pod cannot start without it:\n  " + key + "\n",
		kubectl(t, "get", "pod", pod.Name, "--output=jsonpath={.metadata.annotations}"): "has been uninstalled",
		kubectl(t, "get", "pod", pod.Name, "--output=jsonpath={.status.conditions}"):    names.ReasonStranded,
	} {
		if !strings.Contains(text, words) {
			t.Errorf("no %q in:\n%s", words, text)
		}
	}
}

package joblog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

func at(seconds int64) metav1.Time { return metav1.NewTime(time.Unix(seconds, 0)) }

func endedAt(seconds int64) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at(seconds)}}
}

var running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}

// pod was taken by its kubelet 10 s after it was created. Each container has the GPUs.
func pod(created, gpus int64, phase corev1.PodPhase, states ...corev1.ContainerState) corev1.Pod {
	p := corev1.Pod{Status: corev1.PodStatus{Phase: phase, StartTime: new(at(created + 10))}}
	p.Name, p.CreationTimestamp = fmt.Sprint("pod-", created), at(created)
	limits := corev1.ResourceList{names.GPUResource: *resource.NewQuantity(gpus, "")}
	for range max(len(states), 1) {
		container := corev1.Container{Resources: corev1.ResourceRequirements{Limits: limits}}
		p.Spec.Containers = append(p.Spec.Containers, container)
	}
	for _, state := range states {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{State: state})
	}
	return p
}

func list(t testing.TB, pods ...corev1.Pod) string {
	t.Helper()
	data, err := json.MarshalIndent(corev1.PodList{Items: pods}, "", "    ")
	if err != nil {
		t.Fatal(err)
	}
	return string(data) + "\n"
}

func TestAListOfPods(t *testing.T) {
	evicted := pod(3, 1, corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	evicted.Status.Conditions = []corev1.PodCondition{{LastTransitionTime: at(43)}}
	first := list(t,
		pod(1, 2, corev1.PodSucceeded, endedAt(31), endedAt(61)),
		pod(2, 8, corev1.PodRunning, running),
		evicted,
		pod(4, 1, corev1.PodFailed),
		pod(5, 1, corev1.PodPending),
		pod(102, 0, corev1.PodRunning, running),
	)
	warnings := []string{"were deleted", "without GPUs: 1 of 6 (item 6)", "never started: 2 of 6 (items 4, 5)"}
	checkLogs(t, map[string]logCase{
		"one list": {
			text: first, jobs: "1s 50s 4, 2s 1m40s 8 service, 3s 30s 1",
			warnings: append(warnings, "counting as services what still ran at the end of the log: 1 of 6 (item 2)"),
		},
		"with a later list": {
			text: "```json\n" + first + list(t, pod(2, 8, corev1.PodSucceeded, endedAt(312))) + "```\n",
			jobs: "1s 50s 4, 2s 5m0s 8, 3s 30s 1", warnings: warnings,
		},
	})
}

func TestOddItemsOfAList(t *testing.T) {
	ofAJob := pod(1, 2, corev1.PodRunning, running)
	ofAJob.Spec.RestartPolicy = corev1.RestartPolicyNever
	sliced := pod(2, 0, corev1.PodRunning, running)
	sliced.Spec.Containers[0].Resources.Limits[names.MIGResourcePrefix+"1g.10gb"] = resource.MustParse("2")
	claiming := pod(3, 0, corev1.PodRunning, running)
	claiming.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus"}}
	checkLogs(t, map[string]logCase{"each has its reason": {
		text: list(t, ofAJob, sliced, claiming) + `{"items": [{"kind": "Service"}, {"spec": 5}]}`,
		jobs: "1s 2s 2",
		warnings: []string{
			"were deleted", "not pods: 1 of 5 (item 4)", "MIG slices or shared GPUs: 1 of 4 (item 2)",
			"resource claims, whose GPUs the list does not show: 1 of 4 (item 3)", "cannot be read: 1 of 4 (item 5)",
			"item 5: it is no valid pod", "count only up to the end of the log: 1 of 4 (item 1)",
		},
	}})
}

func TestPhillysLog(t *testing.T) {
	checkLogs(t, map[string]logCase{"attempts": {
		text: `[
	{"submitted_time": "1970-01-01 00:00:05", "attempts": [
		{"start_time": "None", "end_time": "None", "detail": []},
		{"start_time": "1970-01-01 00:01:00", "end_time": "1970-01-01 00:02:00",
		 "detail": [{"gpus": ["gpu0", "gpu1"]}, {"gpus": ["gpu0"]}]},
		{"start_time": "1970-01-01 00:05:00", "end_time": "1970-01-01 00:05:30", "detail": [{"gpus": ["gpu0"]}]}]},
	{"submitted_time": "1970-01-01 00:00:06", "attempts": []},
	{"submitted_time": "1970-01-01 00:00:07", "attempts": [{"start_time": "1970-01-01 00:01:00", "end_time": null}]},
	{"attempts": [{"start_time": 5}]}]`,
		jobs: "5s 1m30s 3/2",
		warnings: []string{
			"never started: 1 of 4 (job 2)", "have no end: 1 of 4 (job 3)",
			"cannot be read: 1 of 4 (job 4)", "job 4: json",
		},
	}})
}

func TestJSONThatIsNoLog(t *testing.T) {
	whole := list(t, pod(1, 2, corev1.PodRunning, running))
	for text, want := range map[string]string{
		whole[:len(whole)/2]:                  "cut short",
		"{\"items\":\n[,]}":                   "line 2: invalid character",
		`{"jobs": []}`:                        "sacct -P",
		`{"items": [{"kind": "Node"}]}`:       "kubectl get pods",
		`{"items": [{"spec": 5}]}`:            "item 1: it is no valid pod",
		`{"items": []}`:                       "no job in it",
		`[{"metadata": {}}]`:                  "kubectl get pods",
		`[{"attempts": [{"start_time": 5}]}]`: "job 1: json: cannot unmarshal",
		`[{"submitted_time": "soon", "attempts": [{"start_time": "1", "end_time": "2"}]}]`: `job 1: a time is "soon"`,
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := parse(whole, "gpus=cards"); err == nil || !strings.Contains(err.Error(), "is for tables") {
		t.Errorf("with columns: got %v", err)
	}
}

package joblog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
)

// listedPod is what a list says of a pod. The end is zero while it runs.
type listedPod struct {
	created, started, ended time.Time
	gpus                    int
	// listed is the latest time in the pod's list, which is the nearest that it has to a date of its own.
	listed time.Time
}

// readPods reads one list of pods, or several in a row. The last that has a pod counts for it.
func readPods(text string, columns Columns, into *tally) error {
	var pods []listedPod
	places := map[string]int{}
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var list struct{ Items []json.RawMessage }
		if err := decoder.Decode(&list); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return jsonError(text, err)
		}
		keys, listed, err := readList(list.Items)
		if err != nil {
			return err
		}
		for i, key := range keys {
			if _, known := places[key]; !known {
				places[key], pods = len(pods), append(pods, listedPod{})
			}
			pods[places[key]] = listed[i]
		}
	}
	into.warnf("a list of pods lacks those that were deleted, and each pod counts as a job of its own")
	running := 0
	for i, pod := range pods {
		job, err := pod.job()
		if into.add("pod", i+1, job, err); err == nil && pod.ended.IsZero() {
			running++
		}
	}
	if running > 0 {
		into.warnf("pods that still ran count only up to the latest time in their list: %d of %d", running, len(pods))
	}
	return columns.checkUnused()
}

// readList decodes one pod at a time, since a whole list of them takes many times the memory of its text.
func readList(items []json.RawMessage) (keys []string, pods []listedPod, err error) {
	if items == nil {
		return nil, nil, errUnknownJSON
	}
	var newest time.Time
	for i, item := range items {
		var pod corev1.Pod
		if err := json.Unmarshal(item, &pod); err != nil {
			return nil, nil, fmt.Errorf("item %d is no valid pod: %w", i+1, err)
		}
		if cmp.Or(pod.Kind, "Pod") != "Pod" || len(pod.Spec.Containers) == 0 {
			return nil, nil, errUnknownJSON
		}
		p, last := timesOf(&pod)
		newest, pods = latest(newest, last), append(pods, p)
		keys = append(keys, pod.Namespace+"/"+pod.Name+"/"+string(pod.UID))
	}
	for i := range pods {
		pods[i].listed = newest
	}
	return keys, pods, nil
}

// timesOf also returns the latest time that the pod shows.
func timesOf(pod *corev1.Pod) (p listedPod, last time.Time) {
	p.created, p.gpus = pod.CreationTimestamp.Time, gpupod.GPUs(pod)
	// A pod that its kubelet rejected has a start time, but no containers.
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if start := pod.Status.StartTime; start != nil && len(statuses) > 0 && pod.Status.Phase != corev1.PodPending {
		p.started = start.Time
	}
	var finished time.Time
	for _, status := range statuses {
		if running := status.State.Running; running != nil {
			last = latest(last, running.StartedAt.Time)
		}
		if ended := status.State.Terminated; ended != nil && !ended.FinishedAt.Time.Before(p.started) {
			finished = latest(finished, ended.FinishedAt.Time)
		}
	}
	last = latest(last, finished, p.created, p.started)
	for _, condition := range pod.Status.Conditions {
		last = latest(last, condition.LastTransitionTime.Time)
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		p.ended = cmp.Or(finished, last) // the containers of an evicted pod may show no end
	}
	return p, last
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (p listedPod) job() (job Job, err error) {
	switch {
	case p.gpus == 0:
		return job, errNoGPUs
	case p.started.IsZero():
		return job, errNeverStarted
	}
	submitted, submitErr := fromDate(p.created)
	length, lengthErr := fromSeconds(cmp.Or(p.ended, p.listed).Sub(p.started).Seconds())
	return Job{Submitted: submitted, Duration: length, GPUs: p.gpus}, cmp.Or(submitErr, lengthErr)
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// containerLog is what a container printed, and when it printed its first and last lines.
type containerLog struct {
	gpus        topology.Set
	first, last time.Time
}

// readLog reads the container runtime's own files, which needs neither the kubelet nor the API server.
// The result is empty if the container has not printed its GPUs.
func (n *node) readLog(pod *corev1.Pod, container string) (log containerLog) {
	// A kubelet that restarts may run a container again, with a new file, and remove the old one.
	dir := fmt.Sprintf("%s_%s_%s", pod.Namespace, pod.Name, pod.UID)
	files, _ := filepath.Glob(filepath.Join(n.home, "log", "pods", dir, container, "*.log"))
	var text []byte
	for _, file := range files {
		part, _ := os.ReadFile(file)
		text = append(text, part...)
	}
	for line := range strings.Lines(string(text)) {
		stamp, rest, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			if log.last = at; log.first.IsZero() {
				log.first = at
			}
		}
		if _, uuids, ok := strings.Cut(rest, " NVIDIA_VISIBLE_DEVICES="); ok {
			log.gpus = indexesOf(n.name, uuids)
		}
	}
	return log
}

func indexesOf(node, uuids string) (gpus topology.Set) {
	for i := range topology.MaxGPUs {
		if strings.Contains(uuids, inventory.MadeUpUUID(node, i)) {
			gpus = gpus.With(i)
		}
	}
	return gpus
}

func promiseOf(pod *corev1.Pod) topology.Set {
	return indexesOf(pod.Spec.NodeName, pod.Annotations[names.GPUsAnnotation])
}

// kubeletWasSlow reports whether the node's plugin has of late got no answer in time to which pod is being admitted.
// It then cannot follow a promise. A kubelet is that slow when the machine is busy.
func (n *node) kubeletWasSlow(within time.Duration) bool {
	files, _ := filepath.Glob(filepath.Join(n.home, "log", "pods", "*", "plugin", "*.log"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			stamp, rest, _ := strings.Cut(line, " ")
			at, _ := time.Parse(time.RFC3339Nano, stamp)
			if time.Since(at) < within && strings.Contains(rest, "pod-resources API does not answer") {
				return true
			}
		}
	}
	return false
}

package standin

import (
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runCommand has a pod succeed after so many seconds, if the command of its first container is "sleep SECONDS".
// Any other pod runs until it is deleted.
func (k *Kubelet) runCommand(pod *corev1.Pod) {
	command := pod.Spec.Containers[0].Command
	if len(command) != 2 || command[0] != "sleep" {
		return
	}
	duration, err := time.ParseDuration(command[1] + "s")
	if err != nil {
		return
	}
	select {
	case <-k.life.Done():
		return
	case <-time.After(duration):
	}
	// As on a real kubelet, the devices are free by the time that a scheduler hears of the end.
	k.release(pod.UID)
	err = k.writeStatus(pod, corev1.PodStatus{Phase: corev1.PodSucceeded})
	if client.IgnoreNotFound(err) != nil && k.life.Err() == nil {
		log.Printf("stand-in %s: pod %s: %v", k.Name, pod.Name, err)
	}
}

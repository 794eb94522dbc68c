package publisher

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/deviceplugin"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// tellReplicas warns each pod once that has a container with several replicas of one GPU.
func (r *HealthReporter) tellReplicas(s deviceplugin.State) {
	told := map[types.UID]bool{}
	for name, grants := range s.Grants {
		pod, container := s.Pods[name], doubledUp(grants)
		if pod == nil || container == "" || s.Observing {
			continue
		}
		if told[pod.UID] = true; !r.toldOfReplicas[pod.UID] {
			r.Events.WarnPod(pod, names.ReasonSameGPU, "The container %s has several replicas of one GPU, since no "+
				"other GPU had one free. It sees that GPU once, and gets no more of its time; ask for fewer", container)
		}
	}
	r.toldOfReplicas = told
}

// doubledUp returns the name of such a container, or "".
func doubledUp(grants []kubelet.Grant) string {
	for i, grant := range grants {
		uuid, replica := deviceplugin.Split(grant.ID)
		if replica && slices.ContainsFunc(grants[:i], func(other kubelet.Grant) bool {
			otherUUID, _ := deviceplugin.Split(other.ID)
			return other.Container == grant.Container && otherUUID == uuid && other.ID != grant.ID
		}) {
			return grant.Container
		}
	}
	return ""
}

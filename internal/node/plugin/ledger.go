package plugin

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// ledger is the plugin's own record of which pod holds which GPUs. The kubelet's listing cannot
// replace it: that has no UIDs, and leaves out GPUs held through init containers.
type ledger map[types.UID]holding

// holding is one pod's GPUs. It is a value: its lists are sorted and never changed in place.
type holding struct {
	UID       types.UID `json:"uid"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	GPUs      []string  `json:"gpus"`
	// Steps counts the containers that have been served.
	Steps int `json:"steps"`
	// Reusable are the GPUs of init containers that the kubelet will give to the next container.
	Reusable []string `json:"reusable,omitempty"`
	// Listed is true if the kubelet's listing must show a GPU for as long as the pod holds any.
	Listed bool `json:"listed,omitempty"`
}

func (h holding) name() types.NamespacedName {
	return types.NamespacedName{Namespace: h.Namespace, Name: h.Name}
}

// of returns the pod's holding, which may be empty.
func (l ledger) of(pod *corev1.Pod) holding {
	if h, ok := l[pod.UID]; ok {
		return h
	}
	return holding{UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name}
}

// sorted returns the holdings in a stable order.
func (l ledger) sorted() (holdings []holding) {
	for _, uid := range slices.Sorted(maps.Keys(l)) {
		holdings = append(holdings, l[uid])
	}
	return holdings
}

// after returns the holding once the kubelet has given uuids to the container of steps[at].
func (h holding) after(steps []gpupod.Step, at int, uuids []string) holding {
	h.GPUs, h.Steps = union(h.GPUs, uuids), at+1
	h.Listed = h.Listed || steps[at].Kind == gpupod.AppContainer
	switch {
	case h.Steps == len(steps):
		h.Reusable = nil
	case steps[at].Kind == gpupod.InitContainer:
		h.Reusable = union(h.Reusable, uuids)
	default:
		h.Reusable = without(h.Reusable, uuids)
	}
	return h
}

// withListed brings the holding in line with the kubelet's listing, which outranks it.
func (h holding) withListed(steps []gpupod.Step, devices kubelet.PodDevices) holding {
	for _, s := range steps[:min(h.Steps, len(steps))] {
		if len(without(devices[s.Container], h.GPUs)) > 0 {
			h = holding{UID: h.UID, Namespace: h.Namespace, Name: h.Name} // what was noted belongs to another pod
			break
		}
	}
	for at := h.Steps; at < len(steps); at++ {
		if uuids := devices[steps[at].Container]; len(uuids) > 0 {
			h = h.after(steps, at, uuids)
		}
	}
	return h
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(uuid string) bool { return slices.Contains(b, uuid) })
}

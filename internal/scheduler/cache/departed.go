package cache

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// pluginNotices is how long a plugin may take to publish a deletion by force. One that says nothing by then is gone.
const pluginNotices = 10 * time.Second

// departure is the end of a holder's pod, whose processes may run on.
type departure struct {
	id   snapshot.PodID
	name types.NamespacedName
	at   time.Time
}

// isForced reports whether the pod is being deleted without a grace period, while its containers run.
func isForced(object *corev1.Pod) bool {
	grace := object.DeletionGracePeriodSeconds
	if grace == nil || *grace > 0 {
		return false
	}
	runs := func(container corev1.ContainerStatus) bool { return container.State.Running != nil }
	return object.Status.Phase == corev1.PodRunning || slices.ContainsFunc(object.Status.InitContainerStatuses, runs)
}

// noteForced keeps the GPUs of a holder that was deleted by force until its plugin has had time to tell of it.
func (c *Cache) noteForced(last *Pod) {
	parts := c.nodes[last.node]
	if !last.forced || parts == nil || parts.topology == nil || parts.topology.held[last.pod.ID] == 0 {
		return
	}
	name := types.NamespacedName{Namespace: last.Namespace, Name: last.Name}
	c.edit(last.node).forced = append(parts.forced, departure{last.pod.ID, name, time.Now()})
	c.forcedOn[last.node] = true
}

// expireForced forgets the deletions for which the plugin has had its time.
func (c *Cache) expireForced(now time.Time) {
	isOver := func(d departure) bool { return now.Sub(d.at) >= pluginNotices }
	for node := range c.forcedOn {
		parts := c.nodes[node]
		if parts != nil && slices.ContainsFunc(parts.forced, isOver) {
			c.edit(node).forced = slices.DeleteFunc(parts.forced, isOver)
		}
		if parts == nil || len(parts.forced) == 0 {
			delete(c.forcedOn, node)
		}
	}
}

// lingering returns a terminating stand-in for each deleted pod that the plugin still lists as a holder.
// It leaves out the GPUs that are taken, since the kubelet may have given them to another pod.
func (parts nodeParts) lingering(n *snapshot.Node, taken topology.Set) (standIns []snapshot.Holder) {
	if n.Topology == nil || parts.topology.devices.Observed {
		return nil
	}
	for _, d := range slices.Concat(parts.topology.departed, parts.forced) {
		gpus := parts.topology.held[d.id] &^ taken
		if gpus == 0 {
			continue
		}
		taken |= gpus
		pod := &snapshot.Pod{
			ID: d.id, Namespace: d.name.Namespace, Name: d.name.Name,
			Request:  snapshot.Request{GPUs: gpus.Len(), Priority: math.MaxInt32},
			Requests: snapshot.Resources{names.GPUResource: int64(gpus.Len())},
			Started:  d.at, Terminating: true, GoneBy: d.at,
		}
		standIn := snapshot.Holder{Pod: pod, GPUs: gpus, Basis: snapshot.Allocated, StandIn: true, Departed: true}
		standIns = append(standIns, standIn)
	}
	return standIns
}

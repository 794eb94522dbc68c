package cache

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// Pod is what is kept of a Pod. The extender watches every pod of the cluster, so it is little.
type Pod struct {
	identity
	pod     *placement.Pod
	node    string
	promise []string
	// runsPlugin is true for a running pod that is labelled as the plugin's. It counts only if a GPUTopology names it.
	live, runsPlugin bool

	// refused is true if the status has the extender's words.
	refused bool
	// byScheduler and byExtender are the nodes that the status nominates. nominatedAt is when the extender did.
	byScheduler, byExtender string
	nominatedAt             time.Time
}

// PodOf reads a Pod.
func PodOf(object *corev1.Pod) *Pod {
	unschedulable, _ := gpupod.Unschedulable(object)
	nominated := gpupod.Condition(object, names.NominatedCondition)
	return &Pod{
		identity:    identify(object.ObjectMeta),
		pod:         gpupod.Read(object),
		node:        object.Spec.NodeName,
		promise:     gpupod.Promise(object),
		live:        gpupod.Live(object),
		runsPlugin:  gpupod.IsComponent(object, names.PluginComponent) && gpupod.Running(object),
		refused:     strings.Contains(unschedulable.Message, names.MessagePrefix),
		byScheduler: object.Status.NominatedNodeName,
		byExtender:  nominated.Message,
		nominatedAt: nominated.LastTransitionTime.Time,
	}
}

// SetPod adds or replaces a pod. Once it is bound, its promise takes over from its bind in flight.
func (c *Cache) SetPod(p *Pod) {
	defer c.change()()
	switch {
	case p.live:
		c.forget(p.pod.ID)
		c.edit(p.node).pods[p.pod.ID] = p
	case p.node != "":
		c.removePod(p)
	case p.pod.GPUs > 0:
		c.setPending(p)
	}
}

// RemovePod frees a pod's GPUs.
func (c *Cache) RemovePod(p *Pod) {
	defer c.change()()
	c.removePod(p)
}

func (c *Cache) removePod(p *Pod) {
	if c.forget(p.pod.ID); p.node != "" {
		delete(c.edit(p.node).pods, p.pod.ID)
	}
}

// setPending takes over the nominations in the pod's status, which makes them outlive a restart.
func (c *Cache) setPending(p *Pod) {
	before, known := c.watched[p.pod.ID]
	c.watched[p.pod.ID] = p
	c.update(p.pod, func(pending *placement.Pending) {
		pending.Unseen = false
		if !known {
			before, pending.Inherited = &Pod{}, p.refused && pending.Attempt == nil
		}
		pending.Pod = waitingSince(p.pod, cmp.Or(pending.WaitingSince, p.pod.WaitingSince))

		now, nomination := time.Now(), &pending.Nomination
		switch {
		case p.byExtender != before.byExtender && p.byExtender != "" && !nomination.Evicting:
			*nomination = placement.Nominate(p.byExtender, p.nominatedAt, now)
		case nomination.Ours() && (p.byExtender == before.byExtender || pending.Attempt != nil):
			// The replica that kube-scheduler calls knows best. One of kube-scheduler's may have come to nothing.
		case !known:
			*nomination = placement.Nomination{Node: p.byScheduler}
		case nomination.Node != p.byScheduler || nomination.Ours():
			*nomination = placement.Nomination{Node: p.byScheduler, Since: now}
		}
	})
}

func waitingSince(pod *placement.Pod, since time.Time) *placement.Pod {
	changed := *pod
	changed.WaitingSince = since
	return &changed
}

package cache

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/dra"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// Pod is what is kept of a Pod. The extender watches every pod of the cluster, so it is little.
type Pod struct {
	identity
	pod                    *snapshot.Pod
	node                   string
	promise, requestedGPUs []string
	// runsPlugin is true for a running pod that is labelled as the plugin's. It counts only if a GPUTopology names it.
	live, runsPlugin bool
	// forced is true if it is being deleted without a grace period, and has not ended.
	forced bool

	// unschedulable is true if the status says so, and refused if it has the extender's words.
	unschedulable, refused bool
	// nominated is kube-scheduler's node for it.
	nominated string
	// joinedLate is true if its marks of a gang were written after it was bound.
	joinedLate bool
	// job is its controller, if that is a Job and the pod is movable.
	job *metav1.OwnerReference
	// reported is nil for a pod that has a node, no claims and no gang.
	reported *snapshot.Report

	// devices is nil if it can have no claim for GPUs, and object if it has none but for the extended resource.
	devices *dra.Pod
	object  *corev1.Pod
	// unseen is true while one of its claims is not known.
	unseen bool
}

// PodOf reads a Pod.
func PodOf(object *corev1.Pod) *Pod {
	p := podWithoutClaims(object)
	if p.devices = dra.PodOf(object); p.devices.HasClaims() {
		p.object, p.reported = trimmed(object), reportOf(object)
	}
	return p
}

func podWithoutClaims(object *corev1.Pod) *Pod {
	unschedulable, isUnschedulable := gpupod.Unschedulable(object)
	p := &Pod{
		identity:      identify(object.ObjectMeta),
		pod:           gpupod.Read(object),
		node:          object.Spec.NodeName,
		promise:       gpupod.Promise(object),
		requestedGPUs: gpupod.RequestedGPUs(object),
		live:          gpupod.Live(object),
		runsPlugin:    gpupod.IsComponent(object, names.PluginComponent) && gpupod.Running(object),
		forced:        isForced(object),
		refused:       strings.Contains(unschedulable.Message, names.MessagePrefix),
		unschedulable: isUnschedulable,
		nominated:     object.Status.NominatedNodeName,
	}
	p.joinedLate = p.pod.Gang != nil && gpupod.JoinedGangLate(object, p.pod.GPUs)
	if p.pod.Movable {
		p.job = gpupod.Job(object)
	}
	if p.node == "" || p.pod.Gang != nil {
		p.reported = reportOf(object)
	}
	return p
}

func reportOf(object *corev1.Pod) *snapshot.Report {
	return &snapshot.Report{
		Text:   object.Annotations[names.QueueAnnotation],
		Record: gpupod.Condition(object, names.QueuedCondition).Message, Version: object.ResourceVersion,
	}
}

func (p *Pod) record() (record snapshot.Record) {
	_ = json.Unmarshal([]byte(p.reported.Record), &record) // one that cannot be read is written anew
	return record
}

// SetPod adds or replaces a pod. Once it is bound, its promise takes over from its bind in flight.
func (c *Cache) SetPod(p *Pod) {
	defer c.change()()
	if c.dra == nil || p.devices == nil {
		c.setPod(p)
		return
	}
	c.claimants[p.pod.ID] = p
	c.dra.SetPod(p.devices)
	if !p.live && p.node != "" {
		c.removePod(p)
	}
	c.followDRA()
}

func (c *Cache) setPod(p *Pod) {
	c.notePriority(p.pod)
	c.setUnmanaged(p.pod, c.waitsUnmanaged(p))
	switch {
	case p.live:
		p = c.withGangOfBind(p)
		c.forget(p.pod.ID)
		c.setMember(p.pod, p.node)
		c.recallGangSize(p)
		c.noteJob(c.edit(p.node).pods[p.pod.ID], p)
		c.edit(p.node).pods[p.pod.ID] = p
	case p.node != "":
		c.removePod(p)
	case p.pod.GPUs > 0 && !p.unseen:
		c.setPending(p)
	default:
		// Its claims may have changed. One that kube-scheduler has asked about first is ahead of the watch.
		if old := c.last.Pending.Get(p.pod.ID); old != nil && !old.Unseen {
			c.replacePending(p.pod.ID, nil)
		}
		if p.unseen {
			c.removeMember(p.pod.ID) // it would count as one that needs no GPUs
		} else {
			c.setMember(p.pod, "")
		}
	}
}

// RemovePod frees a pod's GPUs.
func (c *Cache) RemovePod(p *Pod) {
	defer c.change()()
	c.noteForced(p)
	c.removePod(p)
	if c.dra != nil {
		c.followDRA()
	}
}

func (c *Cache) removePod(p *Pod) {
	defer c.removeMember(p.pod.ID)
	c.vacate(p)
	if c.dra != nil {
		c.dra.RemovePod(p.pod.ID)
		delete(c.claimants, p.pod.ID)
		c.setUnmanaged(p.pod, false)
	}
	c.forget(p.pod.ID)
	if p.node != "" {
		n := c.edit(p.node)
		c.noteJob(n.pods[p.pod.ID], nil)
		delete(n.pods, p.pod.ID)
		n.open() // its CPUs or memory may be what a waiter lacked
	}
}

func (c *Cache) setPending(p *Pod) {
	c.update(p.pod, func(pending *snapshot.Pending) {
		now := time.Now()
		firstSight := pending.Unseen
		record := p.record()

		// A pod's status has the time to the second only, and counts the time behind a scheduling gate too.
		seen := p.pod.WaitingSince
		if !seen.IsZero() && !firstSight {
			seen = now
		}
		pending.Pod = p.pod.WithWaitingSince(cmp.Or(record.WaitingSince, pending.WaitingSince, seen))
		pending.Inherited = pending.Inherited || (firstSight && p.refused && pending.Attempt == nil)

		// The extender at work writes the record. Any other follows it, and so can take over.
		if p.reported.Record != pending.Reported.Record && (firstSight || !c.leads()) {
			pending.Queued = record.Queued()
			c.reserveFor(p.pod.ID, record.Reservations(pending.Pod))
			pending.JobDeadline = time.Duration(record.JobDeadlineSeconds) * time.Second
			pending.VictimsFor = record.VictimsFor
			pending.Nomination = snapshot.Nomination{}
			if record.Nominated != "" {
				pending.Nomination = snapshot.Nominate(record.Nominated, time.Time{}, now)
			}
		}
		// From 1.35, a pod that fits is nominated too, while its volumes are bound. It has no victims, although its
		// status says that it is unschedulable if it has waited before.
		hasFoundNode := pending.Attempt != nil && pending.Attempt.Fits && pending.Preempting.IsZero()
		preempts := p.nominated != "" && p.unschedulable && !hasFoundNode
		// Beside one of ours, the status can still show one of kube-scheduler's that came to nothing.
		if nomination := &pending.Nomination; !nomination.Ours() && nomination.Node != p.nominated {
			*nomination = snapshot.Nomination{Node: p.nominated}
			if !firstSight && preempts {
				nomination.Since = now
			}
		}
		// The pod has had victims, even if the extender that chose them has recorded nothing.
		if preempts {
			pending.VictimsFor = cmp.Or(pending.VictimsFor, snapshot.LinkedSet)
		}
		c.recallGangSize(p)
		pending.Unseen = false
		pending.Reported = *p.reported
	})
}

package search

import (
	"slices"
	"time"
)

// workers returns the workload's pods with GPUs that meet the condition.
func (w *workload) workers(condition func(*pod) bool) []*pod {
	return where(w.pods, func(p *pod) bool { return p.hasGPUs() && condition(p) })
}

func (w *workload) hasStarted() bool { return len(w.workers((*pod).isRunning)) > 0 }

// lacksMembers reports whether some of a gang's members do not exist.
func (w *workload) lacksMembers() bool { return len(w.active()) < w.Replicas+w.Absent }

// pendingHelper returns a member without GPUs that has no node, or nil.
func (w *workload) pendingHelper() *pod {
	return find(w.pods, func(p *pod) bool { return !p.hasGPUs() && p.isPending() })
}

// awaitsFellows reports whether the pod's gang has a member that does not exist, or one without GPUs that has no node.
// The invariants do not demand that such a pod starts.
func (p *pod) awaitsFellows() bool {
	load := p.workload
	return load.Kind.isGang() && p.hasGPUs() && (load.lacksMembers() || load.pendingHelper() != nil)
}

// startsWith returns the pending pods that have to start together with the pod, itself included.
func (w *world) startsWith(p *pod) []*pod {
	if !w.isInGang(p) {
		return []*pod{p}
	}
	return p.workload.workers((*pod).isPending)
}

func (w *world) isInGang(p *pod) bool { return p.hasGPUs() && w.isGang(p.workload) }

// isGang is false for an inferred gang that lacks members, or that would not fit even after every pod that ends has
// ended, and every cordon is lifted.
func (w *world) isGang(load *workload) bool { return w.isGangIf(load, true) }

// isSurelyGang is [world.isGang] without the hope that cordons are lifted, which the extender gives up after a while.
func (w *world) isSurelyGang(load *workload) bool { return w.isGangIf(load, false) }

func (w *world) isGangIf(load *workload, cordonsAreLifted bool) bool {
	if load.Kind != inferredGang {
		return load.Kind == declaredGang
	}
	later := w.stockRoomOnly((*pod).staysForGood)
	later.ignoresCordons = cordonsAreLifted
	// Pods of another workload that meet its affinity may be among those that end, or may be yet to come.
	later.ignoresAffinity = load.Near != load.Name
	return !load.lacksMembers() && later.fits(load.active())
}

// wasDisturbed reports whether something that no reservation stops may have taken a gang's room since a time: a change
// of a node, a pod of higher priority or of another scheduler, or the deletion of a member.
func (w *world) wasDisturbed(load *workload, since time.Time) bool {
	since = since.Add(-noticed) // the last plan may not have known of it
	for _, p := range w.made {
		isStronger := p.priority() > load.Priority || !p.hasGPUs()
		switch {
		case (p.workload == load || p.workload.Name == load.Near) && p.deletedAt.After(since):
			return true
		case p.workload != load && isStronger && p.boundAt.After(since):
			return true
		}
	}
	isHigher := func(r reservation) bool { return r.priority > load.Priority && r.pod != nil && !r.pod.gone }
	return w.nodesChangedAt.After(since) || slices.ContainsFunc(w.reservations, isHigher)
}

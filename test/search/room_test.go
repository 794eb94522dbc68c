package search

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// reservation is GPUs that the extender keeps for a pod.
type reservation struct {
	// owner is a pod's UID. workload is set if the GPUs are for any pod of that one.
	owner, workload string
	priority        int32
	node, reason    string
	gpus            topology.Set
}

func (r reservation) String() string {
	return fmt.Sprintf("(%s %v for %s: %s)", r.node, r.gpus, r.owner, r.reason)
}

// room answers where a pod could start if links did not matter.
type room struct {
	layout
	free map[*node]topology.Set
}

// stockRoom returns the cluster as kube-scheduler counts it, without the given pods.
func (w *world) stockRoom(ignored ...*pod) room {
	r := room{layout: w.layout().without(ignored...), free: map[*node]topology.Set{}}
	for _, n := range w.nodes {
		r.free[n] = n.links.All()
	}
	for _, p := range r.placed {
		r.free[p.on] &^= p.set
	}
	return r
}

// roomFor is [world.stockRoom] less the reservations that may keep the pod out. Those are of the same or a higher
// priority, and for neither the pod nor its gang.
func (w *world) roomFor(p *pod, ignored ...*pod) room {
	r := w.stockRoom(ignored...)
	own := w.startsWith(p)
	for _, reserved := range w.reservations {
		isOwn := reserved.workload == p.workload.Name || slices.Contains(own, w.podByUID(reserved.owner))
		if !isOwn && reserved.priority >= p.priority() {
			r.free[w.node(reserved.node)] &^= reserved.gpus
		}
	}
	return r
}

func (r room) fitsOn(p *pod, n *node) bool {
	return r.free[n].Len() >= p.gpus && r.filter(p, n) == feasible
}

// take returns the room that is left once the pod has any of the node's free GPUs.
func (r room) take(p *pod, n *node) room {
	left := room{layout: r.with(p, n), free: maps.Clone(r.free)}
	left.free[n] = topology.SetOf(r.free[n].Indexes()[p.gpus:]...)
	return left
}

// fits reports whether there is a way to place all of the pods.
func (r room) fits(pods []*pod) bool {
	if len(pods) == 0 {
		return true
	}
	return slices.ContainsFunc(r.nodes, func(n *node) bool {
		return r.fitsOn(pods[0], n) && (len(pods) == 1 || r.take(pods[0], n).fits(pods[1:]))
	})
}

// couldStart reports whether the pod, with its gang, fits by count on GPUs that are not reserved for others.
func (w *world) couldStart(p *pod) bool { return w.roomFor(p).fits(w.startsWith(p)) }

// startsWith returns the pending pods that have to start together with the pod, itself included.
func (w *world) startsWith(p *pod) []*pod {
	if !w.isInGang(p) {
		return []*pod{p}
	}
	return where(p.workload.pods, (*pod).isPending)
}

// isInGang is false for an inferred gang that would not fit even after every pod that ends has ended,
// and every cordon is lifted.
func (w *world) isInGang(p *pod) bool {
	if p.workload.Kind != inferredGang {
		return p.workload.Kind == declaredGang
	}
	ending := where(w.pods, func(other *pod) bool { return !other.workload.Kind.isService() || other.isTerminating() })
	later := w.stockRoom(ending...)
	later.nominees = nil
	later.ignoresCordons = true
	// Pods of another workload that meet its affinity may be among those that end, or may be yet to come.
	later.ignoresAffinity = p.workload.Near != p.workload.Name
	return later.fits(p.workload.active())
}

package search

import (
	"fmt"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// reason says why the extender keeps GPUs.
type reason string

const (
	forQueue       reason = "queue"
	forFallback    reason = "fallback"
	forPreemption  reason = "preemption"
	forReplacement reason = "replacement"
	forMove        reason = "move"
)

// reservation is GPUs that the extender keeps for a pod.
type reservation struct {
	// owner is a pod's UID, or the name of a stand-in.
	owner, workload string
	// pod is nil if the GPUs are for a replacement, or for a member that does not exist yet.
	pod                 *pod
	priority            int32
	node                string
	gpus                topology.Set
	reason              reason
	ready, blocksEquals bool
}

func (r reservation) String() string {
	state := "filling"
	if r.ready {
		state = "ready"
	}
	if r.blocksEquals {
		state += ", against equals"
	}
	return fmt.Sprintf("(%s %v for %s: %s, %s)", r.node, r.gpus, r.owner, r.reason, state)
}

func (r reservation) isForMissingMember() bool {
	return r.pod == nil && r.reason != forReplacement && r.reason != forMove
}

// waitsFor reports whether the pod has some of the reserved GPUs.
func (r reservation) waitsFor(p *pod) bool {
	return p.node != nil && p.node.Name == r.node && p.set&r.gpus != 0
}

// isFilling is false for a fallback set, which is free, and which the owner's limit on its wait ends.
func (r reservation) isFilling() bool { return !r.ready && r.reason != forFallback }

// currentReservations returns the extender's, each with the model's pod.
func (w *world) currentReservations() []reservation {
	all := w.product.reservations()
	for i, r := range all {
		if r.reason != forReplacement {
			all[i].pod = w.made[r.owner]
		}
	}
	return all
}

// requestsOf returns what a reservation's owner needs. A stand-in may be like any pod of its workload.
func (w *world) requestsOf(r reservation) requests {
	if r.pod != nil {
		return r.pod.requests
	}
	load := w.workload(r.workload)
	if load.Odd == nil {
		return requests{load.CPUs, load.Memory}
	}
	return requests{max(load.CPUs, load.Odd.CPUs), max(load.Memory, load.Odd.Memory)}
}

// idleIn counts the GPUs of the reservations that no pod has.
func (w *world) idleIn(reservations []reservation) (idle int) {
	for _, r := range reservations {
		if n := w.node(r.node); n != nil {
			idle += (w.free(n) & r.gpus).Len()
		}
	}
	return idle
}

// owner is a gang's workload, or a pod that stands by itself.
type owner struct {
	workload string
	pod      *pod
}

func (w *world) ownerOf(r reservation) owner {
	if r.pod == nil || w.isInGang(r.pod) {
		return owner{workload: r.workload}
	}
	return owner{pod: r.pod}
}

// reservationsByOwner leaves out fallback sets.
func (w *world) reservationsByOwner() map[owner][]reservation {
	byOwner := map[owner][]reservation{}
	for _, r := range w.reservations {
		if r.reason != forFallback {
			o := w.ownerOf(r)
			byOwner[o] = append(byOwner[o], r)
		}
	}
	return byOwner
}

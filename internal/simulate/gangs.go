package simulate

import (
	"slices"
	"strconv"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// A gang is known by the number of its first pod.

func (r *replay) membersOf(gang int) []Pod { return r.pods[gang : gang+r.pods[gang].Members] }

// fleetHolds counts whether the empty fleet, which has so many sets of the largest size, could hold a pod's job.
func (r *replay) fleetHolds(pod, sets int) bool {
	end, _ := slices.BinarySearchFunc(r.pods, r.pods[pod].Group+1, func(p Pod, job int) int { return p.Group - job })
	gpus := (r.pods[pod].Members-1)*MaxPodSize + r.pods[end-1].GPUs
	return gpus <= r.gpus && gpus/MaxPodSize <= sets
}

// arriveInGang queues the gang once its last pod is there.
func (r *replay) arriveInGang(pod int) {
	if gang := pod + 1 - r.pods[pod].Members; gang >= 0 && r.pods[gang].Group == r.pods[pod].Group {
		r.gangs = append(r.gangs, gang)
		r.plan()
		r.tryWaiters(len(r.pods))
	}
}

// couldStart reports whether a count of the free GPUs leaves any hope for a gang. Its last pod may be smaller.
// Once nothing runs, a gang that cannot start has to be found out.
func (r *replay) couldStart(gang int) bool {
	members := r.membersOf(gang)
	return r.freeSets >= len(members)-1+members[len(members)-1].GPUs/MaxPodSize || len(r.running) == 0
}

// count follows freeSets, as a node gains or loses free GPUs.
func (r *replay) count(node, gpus int) {
	r.freeSets += (r.free[node]+gpus)/MaxPodSize - r.free[node]/MaxPodSize
	r.free[node] += gpus
}

// disband has the gang's pods placed one by one, as the extender does if it has inferred a gang that is too large.
func (r *replay) disband(gang int) {
	r.gangs = slices.DeleteFunc(r.gangs, func(other int) bool { return other == gang })
	for i, pod := range r.membersOf(gang) {
		at, _ := slices.BinarySearch(r.queues[pod.GPUs], gang+i)
		r.queues[pod.GPUs] = slices.Insert(r.queues[pod.GPUs], at, gang+i)
	}
}

// plan starts each gang whose pods all find a place, after the older pods.
func (b *baseline) plan() {
	for _, gang := range slices.Clone(b.gangs) {
		if !b.couldStart(gang) {
			continue
		}
		b.tryWaiters(gang)
		var places []Outcome
		for _, pod := range b.membersOf(gang) {
			if node, gpus := b.place(anyPod, pod.GPUs); gpus != 0 {
				places = append(places, Outcome{Node: node, GPUs: gpus})
				b.take(anyPod, node, gpus)
			}
		}
		for _, place := range places {
			b.leave(anyPod, place.Node, place.GPUs)
		}
		switch {
		case len(places) == b.pods[gang].Members:
			for i, place := range places {
				b.start(gang+i, place.Node, place.GPUs)
			}
		case len(b.running) == 0: // the fleet is too small for it
			b.disband(gang)
		}
	}
}

// addGangs adds those of the waiting gangs that could get a turn or a hold, if so many GPUs can.
// It adds more if the others are outnumbered.
func (o *ours) addGangs(s *snapshot.Snapshot, gpus int, add func(int, *snapshot.Pod)) {
	s.Gangs = map[snapshot.GangID]*snapshot.Gang{}
	var rivals [MaxPodSize + 1]int
	for size := range rivals {
		rivals[size] = o.rivalsToShow(size)
	}
	added := map[[2]int]int{}
	for _, gang := range o.gangs {
		members := o.membersOf(gang)
		last := members[len(members)-1].GPUs
		shape := [2]int{len(members), last}
		served := 1 + gpus/((len(members)-1)*MaxPodSize+last)
		if added[shape] >= served+max(rivals[MaxPodSize], rivals[last]) {
			continue
		}
		added[shape]++
		of := &snapshot.Membership{ID: gangID(gang), Size: len(members)}
		s.Gangs[of.ID] = &snapshot.Gang{Membership: *of}
		for i := range members {
			pod := o.pod(gang + i)
			if pod.Gang = of; o.leafSize > 0 {
				pod.Group = snapshot.GroupID(of.ID)
			}
			add(gang+i, pod)
		}
	}
}

func gangID(gang int) snapshot.GangID { return snapshot.GangID(strconv.Itoa(gang)) }

package search

import (
	"slices"
	"time"
)

// roomLimit is how long after a gang's start room may be kept for its missing members.
const roomLimit = 10 * time.Minute

var (
	roomKept             = mustOccur("room is kept for members that do not exist")
	roomKeptUnderQuota   = mustOccur("room is kept for members that do not exist, in a namespace with a quota")
	relabelledBesideFree = mustOccur("a running pod is relabelled into a gang while GPUs are free")
)

// boundedRoom checks the room for members that do not exist: it is only for a real gang, only within the quota, and
// only at the gang's first start.
type boundedRoom struct {
	indifferent
	world *world
	gangs map[*workload]*gangLife
}

// gangLife lasts while a gang has pods without a break. After one, nothing tells it from a new gang.
type gangLife struct {
	startedAt time.Time
	// members are the active ones, as of the last check.
	members []*pod
	hadRoom bool
}

func (b *boundedRoom) check() {
	w := b.world
	var underQuota []reservation
	for _, load := range w.workloads {
		room := where(w.reservations, func(r reservation) bool {
			return r.isForMissingMember() && r.workload == load.Name
		})
		switch {
		case load.Kind.isGang():
			b.follow(load, room)
		case len(room) > 0:
			w.violate("editing a running pod makes no gang", "%s is no gang, and has %v", load.Name, room)
		}
		if w.isUnderQuota(load) {
			underQuota = append(underQuota, room...)
		}
	}

	gpus := 0
	for _, r := range underQuota {
		gpus += r.gpus.Len()
	}
	if gpus > 0 && gpus > w.quotaLeft() {
		w.tolerate(breach{rule: "room for missing members stays within the quota"}, 0,
			"the quota has had %d GPUs left, beside %v", w.quotaLeft(), underQuota)
	}
}

func (b *boundedRoom) follow(load *workload, room []reservation) {
	w := b.world
	active := load.active()
	life := b.gangs[load]
	if life == nil || !slices.ContainsFunc(life.members, func(p *pod) bool { return slices.Contains(active, p) }) {
		life = &gangLife{}
		b.gangs[load] = life
	}
	life.members = active
	if life.startedAt.IsZero() && load.hasStarted() {
		life.startedAt = time.Now()
	}
	if len(room) == 0 || life.startedAt.IsZero() {
		return
	}
	w.countIf(!life.hadRoom, roomKept)
	w.countIf(!life.hadRoom && w.isUnderQuota(load), roomKeptUnderQuota)
	life.hadRoom = true
	if w.reached(life.startedAt.Add(roomLimit)) {
		w.tolerate(breach{"room for missing members is given once, for ten minutes", load}, 0,
			"%s has had %v, and it started %v ago", load.Name, room, time.Since(life.startedAt).Round(time.Second))
	}
}

// restarted lets the room run from the start of the oldest member that is left, which is all that a new extender sees.
func (b *boundedRoom) restarted() {
	for load, life := range b.gangs {
		if running := load.workers((*pod).isRunning); len(running) > 0 {
			oldest := slices.MinFunc(running, func(a, b *pod) int { return a.boundAt.Compare(b.boundAt) })
			life.startedAt = oldest.boundAt
		}
	}
}

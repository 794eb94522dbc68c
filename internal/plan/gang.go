package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// gatherFor is how long a gang waits for missing members before it makes do with room for them.
	gatherFor = 2 * time.Second
	// roomFor is how long after its start that room is held.
	roomFor = 10 * time.Minute
	// overdueAfter is when members that should have come at once are no longer expected.
	overdueAfter = time.Minute
	// mostMissing limits the members to come for which room is sought, and so what one pod can cost a plan.
	mostMissing = 256
)

// GangStatus is how far a gang is from starting.
type GangStatus struct {
	// Size counts its pods with GPUs, and is 0 until that is known. Missing counts those that do not exist yet.
	Size    int `json:"size"`
	Missing int `json:"missing"`
	// Ready counts those that have a set, or would get one now.
	Ready   int    `json:"ready"`
	Started bool   `json:"started"`
	Within  string `json:"within,omitempty"`
	// TooLarge is true if the cluster could not hold it even if that were empty.
	// Unlinkable is true if it could, but not linked as the policy require needs.
	TooLarge   bool `json:"tooLarge,omitempty"`
	Unlinkable bool `json:"unlinkable,omitempty"`

	// stored is the size for the record, if that comes from another object.
	stored int
}

// Possible reports whether the gang could ever start.
func (g *GangStatus) Possible() bool { return g.Size > 0 && !g.TooLarge && !g.Unlinkable }

// gang is one that a plan has to look after.
type gang struct {
	*snapshot.Gang
	place snapshot.GangPlace
	// seats has the members that wait, and then those that are missing. Among each, the largest come first.
	seats  []*seat
	status GangStatus
	// loose is true if its pods are placed one by one.
	loose bool
	// noSet is why the cluster could not link it, if so.
	noSet snapshot.FallbackReason
	wait  snapshot.Wait
	// fallbackSets has the turns that its members would get by falling back, if it could start so.
	fallbackSets map[*seat]snapshot.Reservation
}

// mustStartWhole reports whether the gang waits for room however long that takes.
func (g *gang) mustStartWhole() bool { return g.Declared || g.Within != "" }

// eachWaiter visits the seats of the members that exist.
func (g *gang) eachWaiter(visit func(*seat)) {
	for _, s := range g.seats {
		if s.waiter != nil {
			visit(s)
		}
	}
}

// asFallenBack runs a trial for a gang that has not fallen back as if it had.
func (g *gang) asFallenBack(trial func()) {
	g.setFallenBack(true)
	defer g.setFallenBack(false)
	trial()
}

// setFallenBack says for all members whether they take the best GPUs that are free.
func (g *gang) setFallenBack(fallenBack bool) {
	for _, s := range g.seats {
		s.fallenBack = fallenBack
	}
}

// seat is a member that needs a set.
type seat struct {
	// waiter is nil for one that does not exist yet.
	waiter *snapshot.Pending
	// pod stands where the gang does in the queue.
	pod        *snapshot.Pod
	fallenBack bool
	// ignoresAffinity is true if a trial cannot tell where the pods will be that the member's required affinity needs.
	ignoresAffinity bool
	// old is the last plan's hold, and hold this one's.
	old, hold snapshot.Reservation
}

// solo returns the member as a pod that has just come.
func (s *seat) solo() *snapshot.Pod {
	pod := newcomer(s.pod)
	pod.Group = s.pod.Group
	pod.FallenBack = s.fallenBack
	if s.ignoresAffinity {
		pod.RequiredAffinityTerms = nil
	}
	if s.waiter != nil && s.waiter.Nomination.Node != "" {
		pod.ID = s.pod.ID
	}
	return pod
}

// entry is a place in the queue: a gang's, or that of a pod by itself.
type entry struct {
	// first is compared.
	first  *snapshot.Pod
	waiter *snapshot.Pending
	gang   *gang
}

// lineUp orders the waiters, which must be sorted, with each gang in one place. It also returns the loose gangs.
func (q *queue) lineUp(waiters []*snapshot.Pending) (entries []entry, loose []snapshot.GangID) {
	members := map[snapshot.GangID][]*snapshot.Pending{}
	alone := func(pods ...*snapshot.Pending) {
		for _, pod := range pods {
			entries = append(entries, entry{first: pod.Pod, waiter: pod})
		}
	}
	for _, pod := range waiters {
		if pod.Gang != nil && q.Gangs[pod.Gang.ID] != nil && q.Gangs[pod.Gang.ID].Size != 1 {
			members[pod.Gang.ID] = append(members[pod.Gang.ID], pod)
		} else {
			alone(pod)
		}
	}
	for id, known := range q.Gangs {
		g, surplus := q.newGang(known, members[id])
		switch alone(surplus...); {
		case g.loose:
			alone(members[id][:len(members[id])-len(surplus)]...)
			loose = append(loose, id)
		case len(g.seats) > 0:
			entries = append(entries, entry{first: g.seats[0].pod, gang: g})
		case known.ScheduleIndividually:
			loose = append(loose, id)
		}
	}
	if len(q.Gangs) > 0 {
		slices.SortFunc(entries, func(a, b entry) int { return snapshot.CompareWaiters(a.first, b.first) })
	}
	return entries, loose
}

// newGang also returns the waiters beyond its size, which stand by themselves.
func (q *queue) newGang(known *snapshot.Gang, waiters []*snapshot.Pending) (*gang, []*snapshot.Pending) {
	g, wanted := &gang{Gang: known}, len(waiters)
	if known.Size > 0 {
		wanted = max(known.Size-known.Others-len(known.Placed), 0)
	}
	if known.Placed == nil && len(waiters) > 0 {
		wanted = max(wanted, 1)
	}
	waiters, surplus := waiters[:min(wanted, len(waiters))], waiters[min(wanted, len(waiters)):]
	missing := max(wanted-len(waiters)-known.Gone, 0)
	switch {
	case known.Placed == nil && len(waiters) == 0:
		missing = 0
	case known.Placed != nil && q.Now.Sub(known.Started) >= roomFor:
		missing = 0
	case missing > 0 && known.AtOnce && q.overdue(known, waiters):
		if missing, g.loose = 0, known.Within == "" && (known.Placed == nil || known.ScheduleIndividually); g.loose {
			return g, surplus
		}
	}
	if len(waiters) == 0 && (missing == 0 || known.ScheduleIndividually || q.PassThrough) {
		return g, surplus
	}

	g.addSeats(waiters, min(missing, mostMissing))
	for _, s := range g.seats {
		isNeeded := func(fellow *seat) bool { return q.Needs(s.pod, fellow.pod) }
		s.ignoresAffinity = s.pod.RequiredAffinityTerms != nil && known.Placed == nil && slices.ContainsFunc(g.seats, isNeeded)
	}
	g.status = GangStatus{Missing: missing, Started: known.Placed != nil, Within: known.Within}
	if known.Size == 0 {
		return g, surplus
	}
	if g.status.Size = len(known.Placed) + len(waiters) + missing; known.Source.Name != "" {
		g.status.stored = known.Size
	}
	var found feasibility
	if known.Placed != nil || missing*g.seats[len(g.seats)-1].pod.GPUs <= q.capacity {
		found = q.feasibilityOf(g)
		if !found.holds && g.freeWorkers() {
			found = q.feasibilityOf(g)
		}
	}
	// The victims of a loose member must not make it a gang again, or they would have gone in vain.
	hasVictims := func(p *snapshot.Pending) bool { return p.Nomination.Node != "" || !p.Preempting.IsZero() }
	staysLoose := known.ScheduleIndividually && slices.ContainsFunc(waiters, hasVictims)
	g.loose = staysLoose || (!found.holds && !g.mustStartWhole())
	g.noSet = found.noSet
	if !found.starts && known.Placed == nil {
		g.status.TooLarge = !found.holds
		g.status.Unlinkable = found.holds
	}
	return g, surplus
}

// overdue reports whether no further member has come for long. A quota can keep a Job to a few pods at a time.
func (q *queue) overdue(known *snapshot.Gang, waiters []*snapshot.Pending) bool {
	last := known.Started
	if known.Placed == nil {
		last = waiters[len(waiters)-1].WaitingSince
	}
	return known.ScheduleIndividually || q.Now.Sub(last) >= overdueAfter
}

func (g *gang) addSeats(waiters []*snapshot.Pending, missing int) {
	var model *snapshot.Pod
	if len(waiters) > 0 {
		model = waiters[len(waiters)-1].Pod
		g.place = snapshot.GangPlace{Priority: model.Priority, Since: model.WaitingSince}
	} else {
		model = g.Placed[0].Pod
		g.place = snapshot.GangPlace{Priority: model.Priority, Since: g.Started}
	}
	for _, pod := range waiters {
		if pod.WaitingSince.Before(g.place.Since) {
			g.place.Since = pod.WaitingSince
		}
	}
	g.place.Started = g.Placed != nil
	for _, pod := range waiters {
		g.seats = append(g.seats, &seat{waiter: pod, pod: g.place.Of(pod.Pod), old: pod.Reservation})
	}
	slices.SortStableFunc(g.seats, func(a, b *seat) int { return b.pod.GPUs - a.pod.GPUs })
	for i := range missing {
		pod := g.place.Of(model)
		pod.ID, pod.Name, pod.PVCs = snapshot.PodID(fmt.Sprint(g.ID, "/", i)), "(a member to come)", nil
		g.seats = append(g.seats, &seat{pod: pod})
	}
	// A member that has come takes over a room.
	rooms := g.Rooms
	for _, s := range g.seats {
		if !s.old.Exists() && len(rooms) > 0 && (s.waiter == nil || !s.waiter.Planned) {
			s.old, rooms = rooms[0], rooms[1:]
		}
	}
}

// freeWorkers lets those that are still to come go where their leader may not. It reports whether there are any.
func (g *gang) freeWorkers() (freed bool) {
	for _, s := range g.seats {
		if s.waiter == nil && s.pod.Leader {
			s.pod.Unmet, s.pod.Shape, freed = nil, s.pod.Shape+"anywhere", true
		}
	}
	return freed
}

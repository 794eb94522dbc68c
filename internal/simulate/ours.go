package simulate

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ours decides as the extender does. Where kube-scheduler's own scores would decide, it takes the lowest node.
type ours struct {
	*replay
	leafSize int
	// cluster has each node as it was last looked at.
	cluster snapshot.Snapshot
	members []member
	// filling has the node of each filling reservation of the last plan, and stalls each waiter's progress.
	// Both go by the pod's number.
	filling  map[int]int
	stalls   map[int]snapshot.Stall
	nextPlan Time
	// held lists the nodes of those reservations in the order of the queue. It can have some that have ended.
	held []heldNode
	// split has the movable pods that run split, and perhaps some that did.
	split []int
	// patient and fallenBack have a cycle for each size. Only reservations tell pods apart otherwise.
	patient, fallenBack [MaxPodSize + 1]*placement.Cycle
	// linkedSets counts the fleet's linked sets of each size, busy or free.
	linkedSets [MaxPodSize + 1]int
	// mayFallBack is true for the sizes whose pods wait for links on some node, and only for a time.
	mayFallBack [MaxPodSize + 1]bool
	// couldStartSince has the clock of each waiting pod for which GPUs without links have been free.
	couldStartSince map[int]time.Time

	// The candidates of the last decision are kept for their memory.
	candidates []*snapshot.Node
}

// member is what is on a node. Its state has only the GPUs that are neither taken nor held.
type member struct {
	holders []int
	free    topology.Set
	holds   []snapshot.Reservation
	stale   bool
}

// heldNode is a node on which GPUs are held for a pod.
type heldNode struct{ owner, node int }

func newOurs(r *replay, options Options) *ours {
	o := &ours{replay: r, leafSize: options.LeafSize, filling: map[int]int{}, stalls: map[int]snapshot.Stall{}}
	o.couldStartSince = map[int]time.Time{}
	nodes := map[string]*snapshot.Node{}
	for i, s := range r.of {
		// Names of one length sort as their numbers do.
		n := snapshot.Node{Name: fmt.Sprintf("%09d", i), Slot: i, Devices: s.Devices, Capacity: s.Healthy.Len()}
		if o.leafSize > 0 {
			n.Location.Switches[0] = strconv.Itoa(i / o.leafSize)
		}
		nodes[n.Name], o.members = snapshot.NewNode(n), append(o.members, member{free: s.Free})
	}
	empty := snapshot.Snapshot{Settings: snapshot.Settings{
		Policy: names.Policy(options.Strategy), MaxWait: options.MaxWait, LossWeight: snapshot.FullLossWeight,
		HoldAfter: options.HoldAfter, HoldLimit: options.HoldLimit, MoveAfter: options.MoveAfter,
	}}.WithNodes(nodes)
	o.cluster = empty.WithNodes(nil)
	for size := 1; size <= MaxPodSize; size++ {
		o.patient[size] = placement.NewCycle(&empty, &snapshot.Pod{Request: snapshot.Request{GPUs: size}})
		fallenBack := snapshot.Request{GPUs: size, FallenBack: true}
		o.fallenBack[size] = placement.NewCycle(&empty, &snapshot.Pod{Request: fallenBack})
		for _, n := range empty.Nodes {
			o.linkedSets[size] += o.patient[size].LinkedSets(n)
			mayWait := empty.Policy == names.Auto && size > 1 && n.Capacity > size
			if mayWait && placement.LinkedOnly(n.Devices, o.patient[size].Request) {
				o.mayFallBack[size] = true
			}
		}
	}
	return o
}

// pod has an ID that sorts as its number does.
func (o *ours) pod(i int) *snapshot.Pod {
	size := o.pods[i].GPUs
	id := string([]byte{byte(i >> 24), byte(i >> 16), byte(i >> 8), byte(i)})
	return &snapshot.Pod{
		ID: snapshot.PodID(id), Request: snapshot.Request{GPUs: size}, Shape: snapshot.ShapeID(strconv.Itoa(size)),
		WaitingSince: o.pods[i].Submitted.date(),
	}
}

// view returns a node as it is now. Only a plan needs its holders.
func (o *ours) view(node int, withHolders bool) *snapshot.Node {
	m, old := &o.members[node], o.cluster.Nodes[node]
	if !m.stale && (!withHolders || len(old.Holders) == len(m.holders)) {
		return old
	}
	n := *old
	n.Free, n.Reservations, n.Holders, m.stale = m.free, m.holds, nil, false
	for _, i := range m.holders {
		if withHolders {
			n.Holders = append(n.Holders, o.holder(i))
		}
	}
	o.cluster.Nodes[node] = snapshot.NewNode(n)
	return o.cluster.Nodes[node]
}

// change edits a node.
func (o *ours) change(node int, edit func(*member)) {
	m := &o.members[node]
	edit(m)
	open := m.free
	for _, hold := range m.holds {
		open &^= hold.GPUs
	}
	m.stale = true
	o.setFree(node, open)
}

func (o *ours) take(pod, node int, gpus topology.Set) {
	o.release(pod)
	delete(o.couldStartSince, pod)
	delete(o.stalls, pod)
	if o.movable(pod) && o.outcomes[pod].Quality == topology.Split {
		o.split = append(o.split, pod)
	}
	o.change(node, func(m *member) { m.holders, m.free = append(m.holders, pod), m.free&^gpus })
}

func (o *ours) leave(pod, node int, gpus topology.Set) {
	o.change(node, func(m *member) {
		m.holders, m.free = slices.DeleteFunc(m.holders, func(i int) bool { return i == pod }), m.free|gpus
	})
}

// offer is the best place that a pod finds. It has no GPUs if there is none.
type offer struct {
	node int
	gpus topology.Set
	// unlinked is true if there is none, and a node has refused the pod only for want of links.
	unlinked bool
}

func (o *ours) place(pod, size int) (node int, gpus topology.Set) {
	cycle := o.patient[size]
	if pod == anyPod {
		cycle = o.fallenBack[size]
	}
	found := o.placeAs(cycle, pod)
	if found.unlinked && o.mayFallBack[size] && o.fallsBack(pod) {
		found = o.placeAs(o.fallenBack[size], pod)
	}
	return found.node, found.gpus
}

// placeAs finds the best place for a pod, or anyPod, with a cycle of its size.
func (o *ours) placeAs(cycle *placement.Cycle, pod int) offer {
	if pod != anyPod && o.grouped(pod) {
		return o.placeMember(pod, cycle.Request.FallenBack)
	}
	size := cycle.Request.GPUs
	o.candidates = o.candidates[:0]
	for _, s := range o.inUse {
		if s.Free.Len() >= size {
			o.candidates = append(o.candidates, o.view(s.member(0), false))
		}
		if size == 1 && s.count > 1 { // a second shows that an island of theirs is not the last
			o.candidates = append(o.candidates, o.view(s.member(1), false))
		}
	}
	if pod != anyPod && len(o.filling) > 0 {
		cycle = cycle.For(o.pod(pod))
		o.addHeldNodes(pod)
	}
	return best(cycle, o.candidates)
}

// addHeldNodes adds the candidates on which a pod may find more GPUs than are open: it can take those that are held
// for itself or for a later pod.
func (o *ours) addHeldNodes(pod int) {
	for _, held := range slices.Backward(o.held) {
		if held.owner < pod {
			return
		}
		if o.members[held.node].free.Len() < o.pods[pod].GPUs {
			continue
		}
		n := o.view(held.node, false)
		if !slices.Contains(o.candidates, n) {
			o.candidates = append(o.candidates, n)
		}
	}
}

// best returns what the nodes offer to the cycle's pod.
func best(cycle *placement.Cycle, nodes []*snapshot.Node) offer {
	verdicts := cycle.Answer(nodes)
	i := cycle.Best(nodes, verdicts)
	if i < 0 {
		return offer{unlinked: slices.ContainsFunc(verdicts, func(v *placement.Verdict) bool { return v.Unlinked })}
	}
	return offer{node: nodes[i].Slot, gpus: verdicts[i].Choice.GPUs}
}

func (o *ours) grouped(pod int) bool { return o.leafSize > 0 && o.pods[pod].Members > 1 }

// snapshot has every node as it is now, and no pending pod.
func (o *ours) snapshot(withHolders bool) *snapshot.Snapshot {
	for node := range o.members {
		o.view(node, withHolders)
	}
	s := o.cluster
	s.Now = o.now.date()
	return &s
}

// placeMember takes a snapshot that has the other pods of a job, as far as they run or wait now.
func (o *ours) placeMember(pod int, fallenBack bool) offer {
	s := o.snapshot(false)
	s.Nodes = slices.Clone(s.Nodes)
	member := func(i int) *snapshot.Pod {
		p := o.pod(i)
		p.Group = "job"
		p.FallenBack = fallenBack
		return p
	}
	first := pod
	for first > 0 && o.pods[first-1].Group == o.pods[pod].Group {
		first--
	}
	for i := first; i < first+o.pods[pod].Members; i++ {
		switch p, outcome := member(i), o.outcomes[i]; {
		case outcome.GPUs == 0:
			s.Pending = s.Pending.With(p.ID, &snapshot.Pending{Pod: p})
		case outcome.Ended > o.now:
			n := *s.Nodes[outcome.Node]
			n.Holders = append(slices.Clone(n.Holders), snapshot.Holder{Pod: p, GPUs: outcome.GPUs})
			s.Nodes[outcome.Node] = snapshot.NewNode(n)
		}
	}
	return best(placement.NewCycle(s, member(pod)), s.Nodes)
}

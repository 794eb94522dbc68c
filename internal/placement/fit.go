package placement

import (
	"errors"
	"fmt"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Tier is the first thing by which nodes rank. A greater one is better.
type Tier uint8

// The tiers. A node of unknown topology may give a linked set, which a split one surely does not.
const (
	Refused Tier = iota
	Split
	Unknown
	Connected
	Linked
)

func (t Tier) String() string {
	return [...]string{"refused", "split", "unknown", "connected", "linked"}[t]
}

var tierOf = [...]Tier{topology.Split: Split, topology.Connected: Connected, topology.Linked: Linked}

// Verdict is the answer for one pod on one node.
type Verdict struct {
	Tier Tier
	// Choice is empty if the node is refused or its topology is unknown.
	Choice allocator.Choice
	// Left is the number of GPUs that would stay free.
	Left int
	// These two are known only for a pod of one GPU. islands counts the free linked sets of 4,
	// and untouchedPlain is true for a wholly free node without NVLink.
	islands        int
	untouchedPlain bool
	// serviceCost is known only for a service pod. See [Devices.serviceCost].
	serviceCost int
	// Room is how many such pods the node could take. It is counted only for a pod in a group.
	Room int

	// Reason says why the node is refused, and the remedy. It holds nothing that changes as other pods
	// come and go, because kube-scheduler retries a pod at once whenever the text changes.
	Reason string
	// Unresolvable is true if the end of other pods would not lift the refusal.
	Unresolvable bool
	// Unlinked is true if enough GPUs are free, and the node is refused because they are not linked.
	Unlinked bool
}

// Fits reports whether the node takes the pod.
func (v *Verdict) Fits() bool { return v.Tier != Refused }

func refuse(unresolvable bool, format string, values ...any) Verdict {
	return Verdict{Reason: fmt.Sprintf(format, values...), Unresolvable: unresolvable}
}

func (d Devices) whole() topology.Set { return d.Allocator.Topology().All() &^ d.Shared }

func (d Devices) hasIsland(size int) bool {
	return d.Allocator.Topology().LargestLinked(d.Healthy) >= size
}

// CouldLink reports whether the node could give the pod a linked set if no other ran on it.
func (d Devices) CouldLink(r Request) bool {
	if d.Allocator == nil || !d.Ports.serve(r.RDMA) || !d.hasIsland(r.GPUs) {
		return false
	}
	if d.NUMA.Policy == "" && d.Groups == "" && d.Own == 0 {
		return true
	}
	choice, err := d.Choose(d.Healthy, r)
	return err == nil && choice.Quality == topology.Linked
}

// LinkedOnly reports whether the pod takes only a linked set here. The allocator must be known.
func (d Devices) LinkedOnly(r Request) bool {
	policy, _ := r.PolicyOn(d.Policy)
	if policy != names.Auto {
		return policy == names.Require
	}
	// The pod may run on a node that kube-scheduler asks about, even if the snapshot does not show that yet.
	takesWholeNode := r.GPUs == d.whole().Len() && !r.Replaces
	return !r.FallenBack && !takesWholeNode && (r.Linkable || d.CouldLink(r))
}

// Fit decides whether the request gets GPUs, and which.
func (d Devices) Fit(r Request) Verdict {
	verdict := d.fit(r)
	if verdict.Fits() || d.Kept == 0 {
		return verdict
	}
	const held = "held for pods ahead of it in the queue"
	switch d.Free |= d.Kept; {
	case d.fit(r).Tier == Refused:
	case verdict.Unlinked:
		verdict.Reason += "; some are " + held
	default:
		verdict.Reason = fmt.Sprintf("too few GPUs are open to a request of %d, because others are %s; "+
			"wait for its turn", r.GPUs, held)
	}
	return verdict
}

func (d Devices) fit(r Request) Verdict {
	policy, err := r.PolicyOn(d.Policy)
	switch {
	case d.Fault != "":
		return Verdict{Reason: d.Fault, Unresolvable: true}
	case r.Demand != "" && !d.DRA:
		return Verdict{Reason: noDriver, Unresolvable: true}
	case !d.Ports.serve(r.RDMA):
		return refuse(true, "no port for %s=%s is known to be up on this node "+
			"(to run here anyway, remove that annotation)", names.RDMAAnnotation, r.RDMA)
	case err != nil && r.GPUs > 1:
		return refuse(true, "an admin must correct the node's %s label: %v", names.PolicyLabel, err)
	case d.Allocator == nil, d.Unmatched:
		return d.fitUnknown(r, policy)
	}

	choice, err := d.Choose(d.Free, r)
	switch {
	case errors.Is(err, errMisaligned):
		_, err = d.Choose(d.Healthy, r)
		return refuse(err != nil, "the node's Topology Manager policy %s would reject %d GPUs from that many "+
			"NUMA nodes; wait for pods to end, or ask for fewer", d.NUMA.Policy, r.GPUs)
	case err != nil:
		return refuse(d.Healthy.Len() < r.GPUs,
			"too few GPUs are free and healthy for a request of %d; wait for pods to end, or ask for fewer", r.GPUs)
	case choice.Quality != topology.Linked && d.LinkedOnly(r):
		verdict := d.refuseUnlinked(r, policy)
		verdict.Unlinked = true
		return verdict
	}
	verdict := Verdict{Tier: tierOf[choice.Quality], Choice: choice, Left: d.Free.Len() - r.GPUs}
	if r.Service {
		verdict.Choice = d.spareIslands(r, choice)
		verdict.serviceCost = d.serviceCost(verdict.Choice.GPUs)
		if r.FallenBack && verdict.Tier == Connected {
			verdict.Tier = Split // a ring is not worth the islands that it would break for good
		}
	}
	if r.GPUs == 1 {
		verdict.islands = d.Allocator.Capacity(d.Free, islandSize)
		verdict.untouchedPlain = d.Free == d.Allocator.Topology().All() && !d.hasIsland(2)
	}
	if r.Group != "" {
		verdict.Room = d.room(r, choice)
	}
	return verdict
}

func (d Devices) fitUnknown(r Request, policy names.Policy) Verdict {
	const remedy = " (to run here anyway, set the pod's annotation " + names.PolicyAnnotation + "=auto)"
	switch {
	case r.GPUs == 1:
		return Verdict{Tier: Linked, Room: 1}
	case policy != names.Require:
		return Verdict{Tier: Unknown, Room: 1}
	case d.Sliced():
		return refuse(true, "this node serves MIG slices or replicas, which are never linked as policy require needs"+
			remedy)
	case d.DRA:
		return refuse(true, "the links of the GPUs that this node's DRA driver serves are not known, "+
			"so policy require cannot be assured"+remedy)
	}
	return refuse(true, "another device plugin serves this node, so policy require cannot be assured"+remedy)
}

// Sliced reports whether our plugin serves the node, with no GPU whole.
func (d Devices) Sliced() bool { return d.Allocator == nil && d.Shared != 0 && !d.Observed }

func (d Devices) refuseUnlinked(r Request, policy names.Policy) Verdict {
	remedy := "to start without them, set the pod's annotation " + names.PolicyAnnotation + "=prefer"
	if policy == names.Auto {
		remedy += ", or shorten the wait with " + names.MaxWaitAnnotation
	}
	switch {
	case d.CouldLink(r):
		return refuse(false, "waiting for %d NVLinked GPUs to come free (%s)", r.GPUs, remedy)
	case d.Own != 0:
		return refuse(true, "the pod's claim is allocated already, and not to NVLinked GPUs (%s; or %s)",
			remedy, renewClaim)
	case d.Groups != "" && d.hasIsland(r.GPUs):
		return refuse(true, "waiting for %d NVLinked GPUs, which the claim's constraints rule out on this node (%s)",
			r.GPUs, remedy)
	case d.hasIsland(r.GPUs):
		return refuse(true, "waiting for %d NVLinked GPUs, which this node's Topology Manager would not choose "+
			"(%s; an admin can turn the plugin's NUMA reporting off)", r.GPUs, remedy)
	}
	return refuse(true, "waiting for %d NVLinked GPUs, which this node cannot give (%s)", r.GPUs, remedy)
}

// room counts how many such pods the node could take one after another, none of a worse quality than the first.
func (d Devices) room(r Request, first allocator.Choice) int {
	pods, free := 1, d.Free&^first.GPUs
	for !r.Alone && d.Own == 0 {
		next, err := d.Choose(free, r)
		if err != nil || next.Quality < first.Quality {
			break
		}
		pods, free = pods+1, free&^next.GPUs
	}
	return pods
}

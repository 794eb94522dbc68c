package placement

import (
	"unique"

	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	noDriver           = "the pod has a claim for GPUs, and no DRA driver alone serves this node"
	allocatedElsewhere = "the pod's claim is allocated on another node"
	renewClaim         = "create the pod and the claim again"
	unusableClaim      = "a GPU of the pod's claim is out of service, or allocated to another claim too; " + renewClaim
)

// Demand is the class, selectors, tolerations and constraints of a pod's ResourceClaims, in a form that only
// [Node.Offer] reads. It is empty for a pod that asks for the extended resource alone.
type Demand string

// Offer is what a node's DRA driver has for a demand, whether that is free or not.
type Offer struct {
	GPUs topology.Set
	// Count includes those that the node's topology lacks.
	Count  int
	Groups Groups
}

// Groups has a byte for each GPU. All of a pod's GPUs must have the same one. It is empty if any will do.
type Groups string

func (g Groups) sets() (sets []topology.Set) {
	for gpu, group := range []byte(g) {
		for len(sets) <= int(group) {
			sets = append(sets, 0)
		}
		sets[group] = sets[group].With(gpu)
	}
	return sets
}

// Split cuts each region into its parts that lie in one group.
func (g Groups) Split(regions []topology.Set) (parts []topology.Set) {
	if g == "" {
		return regions
	}
	for _, group := range g.sets() {
		for _, region := range regions {
			parts = append(parts, region&group)
		}
	}
	return parts
}

// Allocation is what a pending pod's claims have already, as after a bind that failed. It cannot be changed.
type Allocation struct {
	Node string
	GPUs topology.Set
	// Count includes those that the node's topology lacks.
	Count int
}

func (a Allocation) isOff(n *Node) bool { return a.Node != "" && a.Node != n.Name }

// canServe reports whether the GPUs of an allocation on the node are sound, and no other claim has them.
func (n *Node) canServe(a Allocation) bool {
	return ((n.Healthy | n.Tainted) &^ n.Contested).Contains(a.GPUs)
}

// For returns the node's devices with what matters only to this request, and as far as its claims may have them.
func (n *Node) For(r Request) Devices {
	d := n.Devices
	if r.Service {
		d.Services = n.serviceGPUs()
	}
	if n.Offer == nil {
		return d
	}
	offer := n.Offer(r.Demand)
	usable := d.Healthy | n.Tainted
	if tolerated := offer.GPUs & n.Tainted; tolerated != 0 {
		for _, h := range n.Holders {
			tolerated &^= h.GPUs
		}
		d.Free |= tolerated
	}
	switch has := r.Allocated; {
	case has.Node == "":
	case has.Node != n.Name:
		offer.GPUs = 0
	case !n.canServe(has):
		d.Fault = unusableClaim
	default:
		d.Own, d.Unmatched = has.GPUs, has.Count > has.GPUs.Len()
		d.Free, offer.GPUs = d.Free|d.Own, offer.GPUs|d.Own
	}
	d.Healthy, d.Free, d.Groups = usable&offer.GPUs, d.Free&offer.GPUs, offer.Groups
	return d
}

// handleFor is [Node.For] as a handle.
func (n *Node) handleFor(r *Request) unique.Handle[Devices] {
	if n.Offer != nil {
		if narrowed := n.For(*r); narrowed != n.Devices {
			return unique.Make(narrowed)
		}
	}
	if r.Service {
		return n.serviceDevices
	}
	return n.devices
}

// chooseInGroup takes the best set that any one group has.
func (d Devices) chooseInGroup(whole allocator.Request) (best allocator.Choice, err error) {
	err = &allocator.ShortageError{Size: whole.Size}
	for _, group := range d.Groups.sets() {
		within, graded := whole, whole
		within.Free &= group
		choice, short := d.Allocator.Choose(within)
		if short != nil || !group.Contains(choice.GPUs) {
			continue
		}
		graded.MustInclude = choice.GPUs // the loss is the whole node's
		choice, _ = d.Allocator.Choose(graded)
		if err != nil || choice.Quality > best.Quality || choice.Quality == best.Quality && choice.Loss < best.Loss {
			best, err = choice, nil
		}
	}
	return best, err
}

// LacksClaimable reports whether a DRA driver serves the node, and too few of the GPUs that the pod may have are free.
// kube-scheduler preempts nobody there, since it takes a victim's claim to stay allocated.
func (c *Cycle) LacksClaimable(n *Node) bool {
	if !n.DRA || n.Allocator == nil {
		return false
	}
	devices := n.For(c.Request)
	_, err := devices.Choose(devices.Free, c.Request)
	return err != nil
}

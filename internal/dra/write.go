package dra

import (
	"errors"
	"fmt"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ErrBehind says that kube-scheduler has seen a change which the extender's watches have yet to show.
var ErrBehind = errors.New("the extender's view of the claims is behind kube-scheduler's; the pod will be tried again")

// Write is a claim's first allocation on its way to the API server. It holds its GPUs until the claim's next version
// is seen, since it can land only on the version that it was made for.
type Write struct {
	// Claim is as it would be stored.
	Claim *Claim
	Pod   snapshot.PodID
	At    time.Time
	// Managed is true if other GPUs may replace its own.
	Managed bool

	allocation
	parts    *claimParts
	requests []string
}

// Node returns the one that kube-scheduler has chosen.
func (w *Write) Node() string { return w.node }

// Devices returns the names of the driver's, in the order of the allocation's results.
func (w *Write) Devices() []string { return w.devices }

// isLater takes versions that cannot be compared to be the same.
func isLater(a, b *Claim) bool {
	order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return order > 0
}

// Begin returns nil for an allocation that takes none of the driver's devices.
func (s *State) Begin(object *resourcev1.ResourceClaim) (*Write, error) {
	claim := ClaimOf(object)
	if claim.node == "" {
		return nil, nil
	}
	parts, n := s.claims[claim.key()], s.Node(claim.node)
	if parts == nil || parts.UID != claim.UID || parts.allocated || n == nil ||
		slices.ContainsFunc(claim.devices, func(name string) bool { return n.pool.byName[name] == nil }) {
		return nil, ErrBehind
	}
	w := &Write{Claim: claim, Pod: claim.reservedFor, At: time.Now(), allocation: claim.allocation, parts: parts}
	for _, result := range object.Status.Allocation.Devices.Results {
		w.requests = append(w.requests, result.Request)
	}
	pod := s.pods[w.Pod]
	if pod == nil {
		if len(s.users[claim.key()]) == 0 && claim.owner != "" && !claim.extended {
			return nil, ErrBehind
		}
		return w, nil // it is for a group of pods, or for a resource whose name does not tell
	}
	need := s.Resolve(pod)
	if need.Unseen {
		return nil, ErrBehind
	}
	w.Managed = slices.Contains(need.managed, parts) && !claim.foreign
	return w, nil
}

// Replace gives a plain claim its share of the GPUs that were chosen for its pod.
func (s *State) Replace(w *Write, gpus topology.Set) error {
	n := s.Node(w.node)
	for _, other := range s.Resolve(s.pods[w.Pod]).managed {
		// A write that is outside the choice is from an earlier try.
		inside := func(a allocation) bool { return a.node == w.node && gpus.Contains(s.wholeOf(a)) }
		if i := slices.IndexFunc(other.allocations(), inside); other != w.parts && i >= 0 {
			gpus &^= s.wholeOf(other.allocations()[i])
		}
	}
	// A write that is repeated keeps its share.
	for _, earlier := range w.parts.writes {
		own := s.wholeOf(earlier.allocation)
		if earlier.node == w.node && gpus.Contains(own) && own.Len() == len(w.devices) {
			gpus = own
		}
	}
	left, err := n.allocate(w.parts.spec, gpus)
	if err != nil {
		return fmt.Errorf("giving the claim GPUs %s: %w", gpus, err)
	}
	devices := make([]string, len(w.requests))
	for i, request := range w.requests {
		isFor := func(result resourcev1.DeviceRequestAllocationResult) bool { return result.Request == request }
		at := slices.IndexFunc(left, isFor)
		if at < 0 {
			return fmt.Errorf("the allocation has more devices for the request %q than that asks for", request)
		}
		devices[i] = left[at].Device
		left = slices.Delete(left, at, at+1)
	}
	w.devices = devices
	return nil
}

// Commit counts the write's devices as taken, unless another claim has one of them or they are promised to another
// pod. kube-scheduler cannot tell: it has in mind the devices that it picked, until it sees those that were stored.
func (s *State) Commit(w *Write, promised topology.Set) error {
	n := s.Node(w.node)
	touched, whole := n.setOf(w.devices)
	taken := touched & promised
	for other := range s.nodes[w.node].claims {
		for _, a := range other.allocations() {
			if theirs, theirWhole := n.setOf(a.devices); other != w.parts && a.node == w.node {
				taken |= touched&theirWhole | whole&theirs
			}
		}
	}
	if taken != 0 {
		return errors.New("another claim has just taken one of these GPUs; the pod will be tried again")
	}
	s.change(w.parts, func() {
		same := func(old *Write) bool { return old.node == w.node && slices.Equal(old.devices, w.devices) }
		w.parts.writes = append(slices.DeleteFunc(w.parts.writes, same), w)
	})
	return nil
}

// Writes lists those in flight.
func (s *State) Writes() (writes []*Write) {
	for claim := range s.written {
		writes = append(writes, claim.writes...)
	}
	return writes
}

// Expire takes back a write that has surely failed.
func (s *State) Expire(w *Write) {
	if slices.Contains(w.parts.writes, w) {
		s.change(w.parts, func() {
			w.parts.writes = slices.DeleteFunc(w.parts.writes, func(other *Write) bool { return other == w })
		})
	}
}

package ledger

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// Suspect is a pod that a call may be for. Unlike a guess at the pod, the suspects of a call leave none out.
type Suspect struct {
	// Pod is nil for a pod of which the plugin knows nothing. It is blank for a static pod, which the API server
	// learns of only after its admission.
	Pod *corev1.Pod
	// Holder is what the pod's earlier containers would have got.
	Holder Holder
}

// trail is the latest allocations in a row that went to pods which were in doubt, or which the watch did not show.
// The next call may be for a later container of the same pod.
type trail struct {
	allocations [][]string
	// listing and at are those of the last allocation.
	listing kubelet.Listing
	at      time.Time
}

// before returns the allocations that may have gone to the pod of a call. The kubelet lists a pod from the start
// of its admission, so a new name in the listing shows that another admission has begun.
func (t trail) before(c Call) [][]string {
	if time.Since(t.at) >= admissionTime {
		return nil
	}
	for name := range c.Listing {
		if t.listing != nil && t.listing[name] == nil {
			return nil
		}
	}
	return t.allocations
}

// with returns the trail after one more allocation.
func (t trail) with(c Call, uuids []string) trail {
	return trail{allocations: append(slices.Clone(t.before(c)), uuids), listing: c.Listing, at: time.Now()}
}

// suspects returns every pod that the kubelet may be admitting with a call.
func (l *Ledger) suspects(c Call) []Suspect {
	var arriving, returning []Suspect
	for name, pod := range l.podsOf(c) {
		if !l.mayBeAdmitted(c, name, pod) {
			continue
		}
		positions := l.positions(c, name, pod)
		if started(pod) {
			returning = append(returning, positions...)
			continue
		}
		reuses := len(positions) > 0 && common(positions[0].Holder.Reusable, c.MustInclude) > 0
		if reuses && !l.guessed.Has(pod.UID) && positions[0].Holder.Steps == l.holders[pod.UID].Steps {
			return positions[:1] // no other pod could be given the GPUs of its init container
		}
		arriving = append(arriving, positions...)
	}

	switch {
	case c.Pods == nil:
		// A started pod that is listed without its GPUs may have been replaced by another of its name.
		if c.Listing == nil || len(arriving) == 0 || len(returning) > 0 || l.listsUnseenPod(c) {
			return append(arriving, l.strangers(c, nil)...)
		}
		return arriving
	case len(arriving) > 0:
		return arriving
	default:
		// A kubelet that has lost its checkpoint asks again for pods that have started.
		return append(returning, l.strangers(c, &corev1.Pod{})...)
	}
}

// positions returns a suspect for each of the pod's containers that the call could be for: the next one that is not
// known to have been served, and those that follow if the trail went to this pod.
func (l *Ledger) positions(c Call, name types.NamespacedName, pod *corev1.Pod) (found []Suspect) {
	steps := gpupod.Steps(pod)
	known := l.holder(pod)
	if l.guessed.Has(pod.UID) || started(pod) {
		known = known.emptied()
	}
	// The listing leaves out init containers, so of a started pod that has only those it shows nothing either way.
	if started(pod) && len(l.holders[pod.UID].GPUs) > 0 && !l.holders[pod.UID].Listed {
		return nil
	}
	known = known.withListed(steps, c.Listing[name])
	earlier := l.trail.before(c)
	for count := 0; count <= len(earlier) && known.Steps+count < len(steps); count++ {
		h := known
		possible := true
		for _, uuids := range earlier[len(earlier)-count:] {
			step := steps[h.Steps]
			wouldBeListed := c.Listing != nil && step.Kind != gpupod.InitContainer
			possible = possible && step.GPUs == len(uuids) && !wouldBeListed
			h = h.after(steps, h.Steps, uuids)
		}
		if possible && h.isNext(steps, c) {
			found = append(found, Suspect{Pod: pod, Holder: h})
		}
	}
	return found
}

// listsUnseenPod reports whether the kubelet lists a pod that may be in its admission, and that the watch lacks.
func (l *Ledger) listsUnseenPod(c Call) bool {
	earlier := slices.Concat(l.trail.before(c)...)
	for name, devices := range c.Listing {
		if l.pods[name] == nil && (len(devices) == 0 || common(devices.IDs(), earlier) > 0) {
			return true
		}
	}
	return false
}

// strangers returns the suspects for a pod whose containers are not known. Any end of the trail may have gone to it.
func (l *Ledger) strangers(c Call, pod *corev1.Pod) []Suspect {
	found := []Suspect{{Pod: pod}}
	var h Holder
	for _, uuids := range slices.Backward(l.trail.before(c)) {
		h.GPUs = union(h.GPUs, uuids)
		found = append(found, Suspect{Pod: pod, Holder: h})
	}
	return found
}

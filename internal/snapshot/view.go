package snapshot

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const (
	// kubeletLag is how long after the plugin's phase has changed the kubelet's count of GPUs may still be wrong.
	kubeletLag = 2 * time.Minute
	// shortOutage is how long a node that is cordoned or not ready is expected back.
	shortOutage = 5 * time.Minute
)

// View is the cluster as it will be once some pods have left.
type View struct {
	horizon horizon
	// leaving are further pods of the node in question that have left.
	leaving []Holder
	// outageOver is true if a short outage of the node has ended.
	outageOver bool
	// underStock is true if only the reservations count that are [Reservation.TakenUnderStock].
	underStock bool
}

type horizon uint8

const (
	now horizon = iota
	afterTermination
	afterCompletion
	empty
)

// The views. In each, the pods that have left in the one before it have left too.
var (
	// Now has all pods, and those whose ready reservations come before the pod in question.
	Now = View{horizon: now}
	// AfterTermination lacks the terminating pods, unless they are stuck.
	AfterTermination = View{horizon: afterTermination}
	// AfterCompletion has only the service pods, since all others are expected to end.
	AfterCompletion = View{horizon: afterCompletion}
	// Empty has only the pods of DaemonSets.
	Empty = View{horizon: empty}
)

// Without returns the view in which these pods of the node have left too.
func (v View) Without(pods ...Holder) View {
	v.leaving = slices.Concat(v.leaving, pods)
	return v
}

// AfterOutage returns the view in which a node that was cordoned or not ready for a short time is back.
func (v View) AfterOutage() View {
	v.outageOver = true
	return v
}

// UnderStock returns the view without the reservations whose room stock Kubernetes would not have given away.
func (v View) UnderStock() View {
	v.underStock = true
	return v
}

// Heeds reports whether a reservation counts in the view.
func (v View) Heeds(r *Reservation) bool {
	return !v.IsDistant() && (!v.underStock || r.TakenUnderStock())
}

// Leaving returns the pods that were named in [View.Without].
func (v View) Leaving() []Holder { return v.leaving }

// IsNow reports whether no pod has left in the view.
func (v View) IsNow() bool { return v.horizon == now && len(v.leaving) == 0 }

// IsEmpty reports whether only the pods of DaemonSets are left in the view.
func (v View) IsEmpty() bool { return v.horizon == empty }

// PluginIsBack reports whether a restart of a node's plugin is over in the view.
func (v View) PluginIsBack() bool { return v.IsDistant() || v.outageOver }

// IsDistant reports whether the view lies so far ahead that reservations and restarts of the plugin are over.
func (v View) IsDistant() bool { return v.horizon >= afterCompletion }

// Stays reports whether the pod is still on its node in the view.
func (s *Snapshot) Stays(pod *Pod, view View) bool {
	switch {
	case slices.ContainsFunc(view.leaving, func(h Holder) bool { return h.Includes(pod.ID) }):
		return false
	case view.horizon == now:
		return true
	case pod.Terminating:
		return view.horizon != empty && s.Stuck(pod)
	case view.horizon == afterCompletion:
		return pod.Service
	case view.horizon == empty:
		return strings.HasPrefix(pod.Owner, "DaemonSet/")
	}
	return true
}

// MayStay is [Snapshot.Stays] for a pod that can be on any node. Nobody knows which pods will end first, so those that
// are not terminating count in a distant view too.
func (s *Snapshot) MayStay(pod *Pod, view View) bool {
	view.horizon = min(view.horizon, afterTermination)
	return s.Stays(pod, view)
}

// NodeIn returns a copy of the node as it is in a distant view.
func (s *Snapshot) NodeIn(view View, node *Node) *Node {
	n := *s.Standing(node, view)
	n.Fault = ""
	n.Reservations = nil
	n.Nominees = nil
	n.FreedSinceLastPlan = 0
	if gpus := int64(s.ExpectedGPUs(node)); n.Allocatable != nil && n.Allocatable[names.GPUResource] != gpus {
		n.Allocatable = maps.Clone(n.Allocatable)
		n.Allocatable[names.GPUResource] = gpus
	}
	return n.Without(func(h Holder) bool { return !s.Stays(h.Pod, view) })
}

// Standing returns the node with the cordon and the taints that it has in the view.
func (s *Snapshot) Standing(n *Node, view View) *Node {
	if !view.outageOver || s.Now.Sub(n.OutageSince) >= shortOutage {
		return n
	}
	back := *n
	back.Cordoned = false
	back.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(t Taint) bool { return t.Outage })
	return &back
}

// ExpectedGPUs counts the GPUs that the node will have once a restart of its plugin is over. Allocatable is no guide,
// since it drops to zero at once. The kubelet keeps a lost plugin's capacity for five minutes, but has none just after
// its own restart.
func (s *Snapshot) ExpectedGPUs(n *Node) int {
	if s.Now.Sub(n.PhaseSince) < kubeletLag {
		return max(n.Capacity, n.Healthy.Len())
	}
	return n.Capacity
}

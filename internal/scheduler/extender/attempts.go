package extender

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// attempt is the extender's last answer about a pod that is not bound yet.
type attempt struct {
	pod *corev1.Pod
	at  time.Time
	// turnedAway is when the pod first found no node. It is zero if that has not happened.
	turnedAway time.Time

	// nodes were asked about, and verdicts were the answers, if some node was accepted.
	nodes    []string
	verdicts []*placement.Verdict
	// groupNodes counts the nodes that the pod's group had.
	groupNodes int
	// refused lists the nodes that were asked about, if all were refused.
	refused []string
	// wantsLinks is true if one of those has the GPUs, but not linked. waitedForLinks is true if that was ever so.
	wantsLinks, waitedForLinks bool
	// inherited marks a pod that an earlier process turned away, for reasons that this one does not know.
	inherited bool

	// Only the rest changes. The waker alone touches alarm, and the evictor plans and history.
	alarm   alarm
	plans   plans
	history *history
	// preempting is set once kube-scheduler has been given victims for the pod.
	preempting atomic.Bool
}

// offer returns what kube-scheduler was told before it chose the node.
func (a *attempt) offer(node string) cluster.Offer {
	i := slices.Index(a.nodes, node)
	if i < 0 {
		return cluster.Offer{}
	}
	return cluster.Offer{Tier: a.verdicts[i].Tier, Nodes: a.nodes, GroupNodes: a.groupNodes}
}

// attempts holds the last attempt of each pod.
type attempts struct {
	mu    sync.Mutex
	byPod map[types.UID]*attempt
}

func (a *attempts) get(pod types.UID) *attempt {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byPod[pod]
}

func (a *attempts) all() []*attempt {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.byPod))
}

// put stores an attempt, and hands the history on to it. An inherited one never replaces another.
func (a *attempts) put(next *attempt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byPod == nil {
		a.byPod = map[types.UID]*attempt{}
	}
	last := a.byPod[next.pod.UID]
	next.waitedForLinks = next.wantsLinks || last != nil && last.waitedForLinks
	if next.history = (&history{}); last != nil {
		next.history = last.history
	}
	if !next.inherited || last == nil {
		a.byPod[next.pod.UID] = next
	}
}

// drop forgets an attempt, unless a newer one has replaced it.
func (a *attempts) drop(old *attempt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old != nil && a.byPod[old.pod.UID] == old {
		delete(a.byPod, old.pod.UID)
	}
}

// turnedAway returns when the pod first found no node, or zero. The pod's own status
// makes that time outlive a restart of the extender.
func (a *attempts) turnedAway(pod *corev1.Pod) time.Time {
	if last := a.get(pod.UID); last != nil && !last.turnedAway.IsZero() {
		return last.turnedAway
	}
	return cluster.TurnedAway(pod)
}

package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/explain"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// mostStalls is how many waiting workloads of one severity get a finding each.
	mostStalls = 10
	// downAfter is how long a service may be down. By default it waits a minute for links.
	downAfter = 2 * time.Minute
	// overdueAfter is how long any pod may wait by design. By default, a wait for links or a hold that gains nothing
	// ends then.
	overdueAfter = time.Hour
)

// severityOf says how much a wait beside idle GPUs matters.
func severityOf(stall explain.Stall, waited time.Duration) Severity {
	isDown := stall.Down && waited >= downAfter
	switch {
	case isDown && !stall.ByDesign:
		return Fault
	case isDown, !stall.ByDesign, waited > overdueAfter && len(stall.Nodes) > 0:
		return Warning
	}
	return Note
}

// checkStalls reports the workloads that wait beside idle GPUs.
func (f *findings) checkStalls(stalls []explain.Stall, now time.Time) {
	counts := map[Severity]int{}
	for _, stall := range stalls {
		waited := now.Sub(stall.Since)
		severity := severityOf(stall, waited)
		idle := "although enough are idle on " + Some(stall.Nodes)
		remedy := fmt.Sprintf("See what would start it with: kubectl islands explain -n %s %s",
			stall.Pod.Namespace, stall.Pod.Name)
		if len(stall.Nodes) == 0 {
			idle = fmt.Sprintf("although %d are idle, since no node has enough of those", stall.Idle)
			remedy = fmt.Sprint("See whether moves would help with: kubectl islands defrag --gpus ", stall.Pod.GPUs)
		}
		counts[severity]++
		if counts[severity] > mostStalls {
			continue
		}
		message := fmt.Sprintf("pod %s has waited %s for %s, %s", stall.Pod.Key(), duration.HumanDuration(waited),
			describe.Count(stall.Pod.GPUs, "GPU"), idle)
		if stall.Waiting > 1 {
			message += fmt.Sprintf(". It is one of %d such pods of %s", stall.Waiting, stall.Pod.Owner)
		}
		if stall.Down {
			message += ". No pod of its service runs"
		}
		f.add(severity, Waiting, message+". It was told: "+stall.Reason, remedy)
	}
	for _, severity := range Severities {
		if more := counts[severity] - mostStalls; more > 0 {
			f.add(severity, Waiting, "workloads that also wait beside idle GPUs: "+fmt.Sprint(more),
				"List all waiting pods with: kubectl islands queue")
		}
	}
}

// largestLinked returns the most GPUs that any of the nodes can link.
func largestLinked(nodes ...*snapshot.Node) (largest int) {
	for _, n := range nodes {
		if n.Topology != nil {
			largest = max(largest, n.Topology.LargestLinked(n.Topology.All()))
		}
	}
	return largest
}

// checkSplitPods reports the node's pods that run split. A job is warned of if this node could link it. A service
// stays split for good, so it is warned of if any node could; largest is the most GPUs that one can link.
func (f *findings) checkSplitPods(n *snapshot.Node, largest int) {
	const require = "the annotation " + names.PolicyAnnotation + "=require"
	byName := func(a, b snapshot.Holder) int { return strings.Compare(a.Key(), b.Key()) }
	for _, h := range slices.SortedFunc(slices.Values(n.Holders), byName) {
		if h.Basis != snapshot.Allocated || h.StandIn || h.Terminating || n.Topology.Quality(h.GPUs) != topology.Split {
			continue
		}
		runs := fmt.Sprintf("pod %s runs on %s", h.Key(), describe.Set(n.Topology, h.GPUs))
		switch {
		case h.Service && h.GPUs.Len() <= largest:
			remedy := "Give its pod template " + require + ", to have its pods wait for NVLinked GPUs."
			if h.MayMove {
				remedy = "It is movable, and moves once NVLinked GPUs are free that no waiting pod can use."
			}
			f.add(Warning, SplitPods, "service "+runs, remedy)
		case h.GPUs.Len() <= largestLinked(n):
			f.add(Warning, SplitPods, runs, "Create it again with "+require+", to have it wait for NVLinked GPUs.")
		default:
			f.add(Note, SplitPods, runs,
				"This node cannot link so many GPUs. With "+require+", a pod waits for one that can.")
		}
	}
}

// checkDeparted names the deleted pods whose processes should long have ended.
func (f *findings) checkDeparted(s *snapshot.Snapshot, n *snapshot.Node) {
	for _, h := range n.Holders {
		if h.Departed && s.Stuck(h.Pod) && n.Fault == "" { // a plugin that has stopped tells of no end
			message := fmt.Sprintf("pod %s still has processes, and keeps GPUs %s", h.Key(), h.GPUs)
			f.add(Warning, Health, message,
				"Look for them on the node, in the cgroup of pod "+string(h.ID)+". If they cannot be killed, reboot.")
		}
	}
}

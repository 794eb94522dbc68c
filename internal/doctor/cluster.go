package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/explain"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ReadCluster returns the GPU nodes, and what only a cluster can be found to lack.
func ReadCluster(
	ctx context.Context, api client.Client, server discovery.ServerVersionInterface,
) ([]Machine, []Finding, error) {
	cluster, err := explain.Read(ctx, api, "")
	if errors.Is(err, explain.ErrNotInstalled) {
		cluster, err = &explain.Cluster{}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	var machines []Machine
	var found findings
	var without []string
	for _, n := range cluster.Nodes {
		m := Machine{Name: n.Name}
		if found.node = n.Name; n.Topology != nil {
			m.Topology, m.Status = n.Topology, cluster.Statuses[n.Name]
			found.checkSplitPods(n)
			found.checkDeparted(cluster.Snapshot, n)
		}
		if cluster.Published[n.Name] > 0 {
			found.checkDriversNode(n, m.Status)
		}
		if problem, remedy, _ := strings.Cut(n.Fault, "; "); problem != "" {
			found.add(Fault, Plugin, problem, "It takes no GPU pods; "+remedy+".")
		} else if n.Topology == nil {
			without = append(without, n.Name)
		}
		machines = append(machines, m)
	}
	found.node = ""
	installed, err := explain.Installations(ctx, api)
	if err != nil {
		return nil, nil, err
	}
	if without != nil && len(installed) > 0 {
		found.add(Warning, Plugin,
			"GPU nodes without the plugin were not surveyed, and pods there may be split: "+Some(without),
			"Set the chart's plugin.publishOnly to survey them, or replace their plugin and label them "+
				names.EnabledLabel+"=true.")
	}
	site, err := readSite(ctx, api, server)
	if err == nil && len(installed) < 2 {
		err = found.checkDRA(ctx, site, cluster, installed)
	}
	switch {
	case err != nil:
	case len(installed) == 0:
		err = found.checkBeforeInstall(ctx, site, len(cluster.Statuses) > 0)
	case len(installed) == 1:
		err = errors.Join(found.checkRuntime(ctx, site, &installed[0]),
			found.checkScheduler(ctx, site, &installed[0], cluster.Schedulers))
	default:
		found.add(Fault, Scheduler, fmt.Sprintf("the chart is installed %d times", len(installed)), "Install it once.")
	}
	return machines, found.list, err
}

func (f *findings) checkSplitPods(n *snapshot.Node) {
	const require = "the annotation " + names.PolicyAnnotation + "=require"
	byName := func(a, b snapshot.Holder) int { return strings.Compare(a.Key(), b.Key()) }
	for _, h := range slices.SortedFunc(slices.Values(n.Holders), byName) {
		if h.Basis != snapshot.Allocated || h.StandIn || n.Topology.Quality(h.GPUs) != topology.Split {
			continue
		}
		severity, remedy := Warning, "Create it again with "+require+", to have it wait for NVLinked GPUs."
		if n.Topology.LargestLinked(n.Topology.All()) < h.GPUs.Len() {
			severity = Note
			remedy = "This node cannot link so many GPUs. With " + require + ", a pod waits for one that can."
		}
		f.add(severity, SplitPods, fmt.Sprintf("pod %s runs on %s", h.Key(), describe.Set(n.Topology, h.GPUs)), remedy)
	}
}

// checkDeparted names the deleted pods whose processes should long have ended.
func (f *findings) checkDeparted(s *snapshot.Snapshot, n *snapshot.Node) {
	for _, h := range n.Holders {
		if h.Departed && s.Stuck(h.Pod) {
			f.add(Warning, Health, fmt.Sprintf("the deleted pod %s still has processes, and keeps GPUs %s", h.Key(), h.GPUs),
				"Look for them on the node, in the cgroup of pod "+string(h.ID)+". If they cannot be killed, reboot.")
		}
	}
}

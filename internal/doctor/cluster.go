package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/explain"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// ReadCluster returns the GPU nodes, and what only a cluster can be found to lack.
func ReadCluster(
	ctx context.Context, api client.Client, server discovery.ServerVersionInterface,
) ([]Machine, []Finding, error) {
	cluster, err := explain.Read(ctx, api, cache.Config{}, "")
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
		}
		if problem, remedy, _ := strings.Cut(n.Fault, "; "); problem != "" {
			found.add(Fault, Plugin, problem, "It takes no GPU pods; "+remedy+".")
		} else if n.Topology == nil {
			without = append(without, n.Name)
		}
		machines = append(machines, m)
	}
	if found.node = ""; without != nil {
		found.add(Warning, Plugin,
			"GPU nodes without the plugin were not surveyed, and pods there may be split: "+Some(without),
			"Set the chart's plugin.publishOnly to survey them, or replace their plugin and label them "+
				names.EnabledLabel+"=true.")
	}
	ready, err := found.checkScheduler(ctx, api, cluster.Schedulers)
	if err == nil && len(ready) > 0 {
		err = found.checkSkew(ready, server)
	}
	return machines, found.list, err
}

func (f *findings) checkSplitPods(n *placement.Node) {
	const require = "the annotation " + names.PolicyAnnotation + "=require"
	byName := func(a, b placement.Holder) int { return strings.Compare(a.Key(), b.Key()) }
	for _, h := range slices.SortedFunc(slices.Values(n.Holders), byName) {
		if h.Basis != placement.Held || n.Topology.Quality(h.GPUs) != topology.Split {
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

// checkScheduler returns those of the pods that belong to the installation, and are ready.
func (f *findings) checkScheduler(ctx context.Context, api client.Client, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	installed, err := explain.Installations(ctx, api)
	if err != nil {
		return nil, err
	}
	if len(installed) != 1 {
		f.add(Fault, Scheduler, fmt.Sprintf("the chart is installed %d times", len(installed)), "Install it once.")
		return nil, nil
	}
	defaults := &installed[0]
	own, kubectl := defaults.Namespace, "kubectl -n "+defaults.Namespace
	if cache.PassesThrough(defaults) {
		f.add(Warning, Scheduler, "the pass-through switch is on, so pods are placed without regard to NVLink",
			fmt.Sprintf("%s annotate configmap %s %s-", kubectl, defaults.Name, names.PassThroughAnnotation))
	}
	var lease coordinationv1.Lease
	namespace, name, _ := strings.Cut(defaults.Data["schedulerLease"], "/")
	err = api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease)
	if client.IgnoreNotFound(err) != nil {
		return nil, explain.ReadError("the scheduler's lease", err)
	}
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return gpupod.Condition(pod, corev1.PodReady).Status != corev1.ConditionTrue || pod.Namespace != own
	})
	// The cluster's own scheduler renews its lease with or without the extender.
	if !daemon.Fresh(&lease.Spec) || name != names.Project && len(ready) == 0 {
		f.add(Fault, Scheduler,
			"the scheduler or its extender is not running, so GPU pods wait or are placed without regard to NVLink",
			"Look at its pods: "+kubectl+" describe pods -l "+names.ComponentLabel+"="+names.SchedulerComponent)
	}
	return ready, nil
}

func (f *findings) checkSkew(schedulers []*corev1.Pod, server discovery.ServerVersionInterface) error {
	found, err := server.ServerVersion()
	if err != nil {
		return explain.ReadError("the cluster's version", err)
	}
	for _, pod := range schedulers {
		if severity, message := skew(pod, found.GitVersion); severity != "" {
			f.add(severity, Scheduler, message,
				"Run helm upgrade without scheduler.image.tag; the chart then takes the cluster's version.")
			break
		}
	}
	return nil
}

// skew applies Kubernetes' rule: kube-scheduler may be one minor version behind the API server, and never ahead.
func skew(pod *corev1.Pod, serverVersion string) (Severity, string) {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-scheduler" })
	server, err := version.ParseGeneric(serverVersion)
	if i < 0 || err != nil {
		return "", ""
	}
	image, _, _ := strings.Cut(pod.Spec.Containers[i].Image, "@")
	own, err := version.ParseGeneric(image[strings.LastIndexByte(image, ':')+1:])
	if err != nil {
		return Note, "the scheduler's version cannot be told from its image " + image
	}
	message := fmt.Sprintf("kube-scheduler %s runs on a cluster of %s", own, server)
	switch behind := int(server.Minor()) - int(own.Minor()); {
	case behind > 1:
		return Fault, message + ", and is too old for it"
	case behind < 0:
		return Fault, message + ", and is too new for it"
	case behind == 1:
		return Note, message + ", and will be too old after the next upgrade"
	}
	return "", ""
}

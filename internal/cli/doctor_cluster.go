package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	clientdiscovery "k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/doctor"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// surveyCluster returns the GPU nodes, and what only a cluster can be found to lack.
func (a *app) surveyCluster(ctx context.Context) (machines []doctor.Machine, found []doctor.Finding, err error) {
	s, err := a.readCluster(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	var without []string
	for _, node := range s.nodes {
		m, view := doctor.Machine{Name: node.Name}, s.Survey(node.Name)
		if view.Allocator != nil {
			m.Topology, m.Status = s.Topology(node.Name), s.reports[node.Name].Status
			found = append(found, s.splitPods(node.Name, m.Topology)...)
		}
		if problem, remedy, _ := strings.Cut(view.Fault, "; "); problem != "" {
			found = append(found, doctor.Finding{Severity: doctor.Fault, Check: doctor.Plugin, Node: node.Name, Message: problem, Remedy: "It takes no GPU pods; " + remedy + "."})
		} else if view.Allocator == nil {
			without = append(without, node.Name)
		}
		machines = append(machines, m)
	}
	if without != nil {
		found = append(found, doctor.Finding{Severity: doctor.Warning, Check: doctor.Plugin,
			Message: "GPU nodes without the plugin were not surveyed, and pods there may be split: " + doctor.Some(without),
			Remedy:  "Set the chart's plugin.publishOnly to survey them, or replace their plugin and label them " + names.EnabledLabel + "=true."})
	}
	ofScheduler, err := a.surveyScheduler(ctx, s)
	return machines, append(found, ofScheduler...), err
}

func (s *snapshot) splitPods(node string, t *topology.Topology) (found []doctor.Finding) {
	for _, pod := range s.podsOn[node] {
		got := s.assignments(node)[pod.UID]
		if got.Basis != cluster.Held || t.Quality(got.GPUs) != topology.Split {
			continue
		}
		finding := doctor.Finding{Severity: doctor.Warning, Check: doctor.SplitPods, Node: node,
			Message: fmt.Sprintf("pod %s runs on %s", podName(pod), describe.Set(t, got.GPUs)),
			Remedy:  "Create it again with the annotation " + names.PolicyAnnotation + "=require, to have it wait for NVLinked GPUs."}
		if t.LargestLinked(t.All()) < got.GPUs.Len() {
			finding.Severity, finding.Remedy = doctor.Note, "This node cannot link so many GPUs. With the annotation "+names.PolicyAnnotation+"=require, a pod waits for one that can."
		}
		found = append(found, finding)
	}
	return found
}

func (a *app) surveyScheduler(ctx context.Context, s *snapshot) (found []doctor.Finding, err error) {
	add := func(severity doctor.Severity, message, remedy string) {
		found = append(found, doctor.Finding{Severity: severity, Check: doctor.Scheduler, Message: message, Remedy: remedy})
	}
	installed, err := s.readInstallations(ctx)
	if err != nil {
		return nil, err
	}
	if len(installed) != 1 {
		add(doctor.Fault, fmt.Sprintf("the chart is installed %d times", len(installed)), "Install it once.")
		return found, nil
	}
	defaults := &installed[0]
	if cluster.PassesThrough(defaults) {
		add(doctor.Warning, "the pass-through switch is on, so pods are placed without regard to NVLink",
			fmt.Sprintf("kubectl -n %s annotate configmap %s %s-", defaults.Namespace, defaults.Name, names.PassThroughAnnotation))
	}
	var lease coordinationv1.Lease
	namespace, name, _ := strings.Cut(defaults.Data["schedulerLease"], "/")
	if err := s.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease); client.IgnoreNotFound(err) != nil {
		return nil, readError("the scheduler's lease", err)
	}
	pods := slices.DeleteFunc(slices.Clone(s.schedulers), func(pod *corev1.Pod) bool { return pod.Namespace != defaults.Namespace || !isReady(pod) })
	// The cluster's own scheduler renews its lease with or without the extender.
	if !daemon.Fresh(&lease.Spec) || name != names.Project && len(pods) == 0 {
		add(doctor.Fault, "the scheduler or its extender is not running, so GPU pods wait or are placed without regard to NVLink",
			"Look at its pods: kubectl -n "+defaults.Namespace+" describe pods -l "+names.ComponentLabel+"="+names.SchedulerComponent)
	}

	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	api, err := clientdiscovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	server, err := api.ServerVersion()
	if err != nil {
		return nil, readError("the cluster's version", err)
	}
	for _, pod := range pods {
		if severity, message := skew(pod, server.GitVersion); severity != "" {
			add(severity, message, "Run helm upgrade without scheduler.image.tag; the chart then takes the cluster's version.")
			break
		}
	}
	return found, nil
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// skew applies Kubernetes' rule: kube-scheduler may be one minor version behind the API server, and never ahead.
func skew(pod *corev1.Pod, serverVersion string) (doctor.Severity, string) {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-scheduler" })
	server, err := version.ParseGeneric(serverVersion)
	if i < 0 || err != nil {
		return "", ""
	}
	image, _, _ := strings.Cut(pod.Spec.Containers[i].Image, "@")
	own, err := version.ParseGeneric(image[strings.LastIndexByte(image, ':')+1:])
	if err != nil {
		return doctor.Note, "the scheduler's version cannot be told from its image " + image
	}
	message := fmt.Sprintf("kube-scheduler %s runs on a cluster of %s", own, server)
	switch behind := int(server.Minor()) - int(own.Minor()); {
	case behind > 1:
		return doctor.Fault, message + ", and is too old for it"
	case behind < 0:
		return doctor.Fault, message + ", and is too new for it"
	case behind == 1:
		return doctor.Note, message + ", and will be too old after the next upgrade"
	}
	return "", ""
}

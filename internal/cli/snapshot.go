package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

const pageSize = 500

// snapshot is the cluster as the extender sees it, less the binds that are in flight.
type snapshot struct {
	*cluster.State
	api client.Client
	// nodes are those with GPUs, and pods those that ask for GPUs and have not ended. Both are sorted by name.
	nodes   []*corev1.Node
	pods    []*corev1.Pod
	podsOn  map[string][]*corev1.Pod
	reports map[string]*v1alpha1.GPUTopology
	// schedulers are the pods that are labelled as the extender's.
	schedulers []*corev1.Pod
	// spare is what each node has left of its allocatable resources.
	spare map[string]corev1.ResourceList
	// assigned holds each node's assignments once they have been worked out.
	assigned map[string]map[types.UID]cluster.Assignment
}

func (s *snapshot) assignments(node string) map[types.UID]cluster.Assignment {
	if _, known := s.assigned[node]; !known {
		s.assigned[node] = s.Assignments(node)
	}
	return s.assigned[node]
}

func (a *app) connect() (client.Client, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	return daemon.NewClient(config)
}

func (a *app) namespace() (string, error) {
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// readError adds the remedy to a failure to read from the cluster.
func readError(what string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("reading %s: %w; an admin can bind you to the ClusterRole %s", what, err, names.ViewerRole)
	}
	return fmt.Errorf("reading %s: %w", what, err)
}

// eachPage lists in pages, so that a large cluster's pods are never all in memory.
func eachPage[T any, List interface {
	*T
	client.ObjectList
}](ctx context.Context, api client.Client, visit func(List), options ...client.ListOption) error {
	for next := ""; ; {
		page := List(new(T))
		if err := api.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return err
		}
		visit(page)
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// readCluster reads the named node or, if the name is empty, all of them.
func (a *app) readCluster(ctx context.Context, nodeName string) (*snapshot, error) {
	api, err := a.connect()
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		State: cluster.NewState(), api: api, assigned: map[string]map[types.UID]cluster.Assignment{},
		podsOn: map[string][]*corev1.Pod{}, reports: map[string]*v1alpha1.GPUTopology{}, spare: map[string]corev1.ResourceList{},
	}
	named, pods := fields.Everything(), gpupod.NotEnded
	if nodeName != "" {
		named, pods = fields.OneTermEqualSelector("metadata.name", nodeName), fields.AndSelectors(pods, fields.OneTermEqualSelector("spec.nodeName", nodeName))
	}
	err = eachPage(ctx, api, s.addReports, client.MatchingFieldsSelector{Selector: named})
	if apierrors.IsNotFound(err) {
		return nil, errors.New("gpu-islands is not installed in this cluster: it has no GPUTopology resource. Without a cluster, try: kubectl islands show -f dgx1-v100")
	}
	if err != nil {
		return nil, readError("GPUTopologies", err)
	}
	if err := eachPage(ctx, api, s.addNodes, client.MatchingFieldsSelector{Selector: named}); err != nil {
		return nil, readError("nodes", err)
	}
	if err := eachPage(ctx, api, s.addPods, client.MatchingFieldsSelector{Selector: pods}); err != nil {
		return nil, readError("pods", err)
	}
	slices.SortFunc(s.nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(s.pods, func(a, b *corev1.Pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, pod := range s.pods {
		s.podsOn[pod.Spec.NodeName] = append(s.podsOn[pod.Spec.NodeName], pod)
	}
	return s, nil
}

func (s *snapshot) addReports(page *v1alpha1.GPUTopologyList) {
	for _, report := range page.Items {
		s.reports[report.Name] = &report
		s.SetTopology(&report)
	}
}

func (s *snapshot) addNodes(page *corev1.NodeList) {
	for _, full := range page.Items {
		node := cluster.TrimNode(&full)
		s.SetNode(node)
		view, capacity := s.Survey(node.Name), full.Status.Capacity[names.GPUResource]
		if view.Allocator != nil || view.Fault != "" || !capacity.IsZero() {
			s.nodes, s.spare[node.Name] = append(s.nodes, node), node.Status.Allocatable.DeepCopy()
		}
	}
}

func (s *snapshot) addPods(page *corev1.PodList) {
	for _, pod := range page.Items {
		if spare := s.spare[pod.Spec.NodeName]; spare != nil {
			gpupod.Subtract(spare, gpupod.Requests(&pod))
		}
		if gpupod.GPUs(&pod) > 0 {
			pod.ManagedFields = nil
			s.pods = append(s.pods, &pod)
		}
		if pod.Labels[names.AppLabel] == names.Project && pod.Labels[names.ComponentLabel] == names.SchedulerComponent {
			s.schedulers = append(s.schedulers, &pod)
		}
		s.SetPod(&pod)
	}
}

// readVolumes adds the volumes that tie the pod to some nodes.
func (s *snapshot) readVolumes(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range cluster.Claims(pod) {
		claim, volume := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
		err := s.api.Get(ctx, name, claim)
		if err == nil && claim.Spec.VolumeName != "" {
			if err = s.api.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume); err == nil {
				s.SetClaim(claim)
				s.SetVolume(volume)
			}
		}
		if client.IgnoreNotFound(err) != nil {
			return readError("the pod's volumes", err)
		}
	}
	return nil
}

// readInstallations returns the ConfigMap that each installation of the chart has.
func (s *snapshot) readInstallations(ctx context.Context) ([]corev1.ConfigMap, error) {
	var found corev1.ConfigMapList
	if err := s.api.List(ctx, &found, client.MatchingFields{"metadata.name": names.DefaultsConfigMap}); err != nil {
		return nil, readError("the ConfigMap "+names.DefaultsConfigMap, err)
	}
	return found.Items, nil
}

// readDefaults returns the extender's settings. If it cannot, it returns the built-in ones and says so.
func (s *snapshot) readDefaults(ctx context.Context) (defaults cluster.Defaults, warning string) {
	found, err := s.readInstallations(ctx)
	if err == nil && len(found) != 1 {
		err = readError("the ConfigMap "+names.DefaultsConfigMap, fmt.Errorf("the cluster has %d of that name", len(found)))
	}
	if err == nil {
		defaults, err = cluster.ParseDefaults(found[0].Data)
	}
	if err != nil {
		return cluster.Defaults{Policy: names.Auto, LossWeight: placement.FullLossWeight},
			fmt.Sprintf("assuming the default policy auto and no max-wait: %v", err)
	}
	if cluster.PassesThrough(&found[0]) {
		warning = "the pass-through switch is on, so the extender applies none of these verdicts"
	}
	return defaults, warning
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

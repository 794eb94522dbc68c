// Package explain reads a cluster, and says what is in it and why a pod waits. It decides through the extender's own
// functions, and returns values whose JSON form is public.
package explain

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Cluster is what the extender sees, less the binds that are in flight.
type Cluster struct {
	Snapshot *placement.Snapshot
	// Nodes are those with GPUs.
	Nodes []*placement.Node
	// Statuses holds that of each GPUTopology.
	Statuses map[string]v1alpha1.GPUTopologyStatus
	// Schedulers are the pods that are labelled as the extender's.
	Schedulers []*corev1.Pod

	api   client.Client
	cache *cache.Cache
	// pods are those that ask for GPUs and have not ended.
	pods map[placement.PodID]*corev1.Pod
}

// ReadError adds the remedy to a failure to read from the cluster.
func ReadError(what string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("reading %s: %w; an admin can bind you to the ClusterRole %s", what, err, names.ViewerRole)
	}
	return fmt.Errorf("reading %s: %w", what, err)
}

// eachPage lists in pages, so that a large cluster's pods are never all in memory.
func eachPage[T any, List interface {
	*T
	client.ObjectList
}](ctx context.Context, api client.Client, selector fields.Selector, visit func(List)) error {
	const pageSize = 500
	for next := ""; ; {
		page := List(new(T))
		err := api.List(ctx, page, &client.ListOptions{FieldSelector: selector, Limit: pageSize, Continue: next})
		if err != nil {
			return err
		}
		visit(page)
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// Read reads the named node or, if the name is empty, all of them.
func Read(ctx context.Context, api client.Client, config cache.Config, node string) (*Cluster, error) {
	c := &Cluster{
		Statuses: map[string]v1alpha1.GPUTopologyStatus{},
		api:      api, cache: cache.New(config), pods: map[placement.PodID]*corev1.Pod{},
	}
	named, pods := fields.Everything(), gpupod.NotEnded
	if node != "" {
		named = fields.OneTermEqualSelector("metadata.name", node)
		pods = fields.AndSelectors(pods, fields.OneTermEqualSelector("spec.nodeName", node))
	}
	switch err := eachPage(ctx, api, named, c.addTopologies); {
	case apierrors.IsNotFound(err):
		return nil, errors.New("gpu-islands is not installed in this cluster: it has no GPUTopology resource. " +
			"Without a cluster, try: kubectl islands show -f dgx1-v100")
	case err != nil:
		return nil, ReadError("GPUTopologies", err)
	}
	exists := map[string]bool{}
	if err := eachPage(ctx, api, named, func(page *corev1.NodeList) {
		for _, node := range page.Items {
			exists[node.Name] = true
			c.cache.SetNode(cache.NodeOf(&node))
		}
	}); err != nil {
		return nil, ReadError("nodes", err)
	}
	if err := eachPage(ctx, api, pods, c.addPods); err != nil {
		return nil, ReadError("pods", err)
	}

	c.Snapshot = c.cache.Snapshot()
	for _, n := range c.Snapshot.Nodes {
		if exists[n.Name] && (n.Topology != nil || n.Fault != "" || n.Capacity > 0) {
			c.Nodes = append(c.Nodes, n)
		}
	}
	return c, nil
}

func (c *Cluster) addTopologies(page *v1alpha1.GPUTopologyList) {
	for _, object := range page.Items {
		c.Statuses[object.Name] = object.Status
		c.cache.SetTopology(cache.TopologyOf(&object))
	}
}

func (c *Cluster) addPods(page *corev1.PodList) {
	for _, pod := range page.Items {
		pod.ManagedFields = nil
		if gpupod.GPUs(&pod) > 0 {
			c.pods[placement.PodID(pod.UID)] = &pod
		}
		if gpupod.IsComponent(&pod, names.SchedulerComponent) {
			c.Schedulers = append(c.Schedulers, &pod)
		}
		c.cache.SetPod(cache.PodOf(&pod))
	}
}

// ReadPod also reads the volumes that tie the pod to some nodes.
func (c *Cluster) ReadPod(ctx context.Context, name client.ObjectKey) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	switch err := c.api.Get(ctx, name, pod); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf(`there is no pod %q in the namespace %q; "kubectl islands pods" lists the GPU pods`,
			name.Name, name.Namespace)
	case err != nil:
		return nil, ReadError("the pod", err)
	}
	for _, id := range gpupod.Read(pod).Claims {
		claim, volume := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
		err := c.api.Get(ctx, client.ObjectKey(id), claim)
		if err == nil && claim.Spec.VolumeName != "" {
			err = c.api.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume)
			c.cache.SetClaim(claim)
			c.cache.SetVolume(volume)
		}
		if client.IgnoreNotFound(err) != nil {
			return nil, ReadError("the pod's volumes", err)
		}
	}
	c.Snapshot = c.cache.Snapshot()
	return pod, nil
}

const theConfigMap = "the ConfigMap " + names.DefaultsConfigMap

// Installations returns the ConfigMap that each installation of the chart has.
func Installations(ctx context.Context, api client.Client) ([]corev1.ConfigMap, error) {
	var found corev1.ConfigMapList
	if err := api.List(ctx, &found, client.MatchingFields{"metadata.name": names.DefaultsConfigMap}); err != nil {
		return nil, ReadError(theConfigMap, err)
	}
	return found.Items, nil
}

// ReadConfig returns the extender's settings. If it cannot, it returns the built-in ones and says so.
func ReadConfig(ctx context.Context, api client.Client) (config cache.Config, warning string) {
	found, err := Installations(ctx, api)
	if err == nil && len(found) != 1 {
		err = ReadError(theConfigMap, fmt.Errorf("the cluster has %d of that name", len(found)))
	}
	if err == nil {
		config, err = cache.ParseConfig(&found[0])
	}
	switch {
	case err != nil:
		builtIn := placement.Settings{Policy: names.Auto, LossWeight: placement.FullLossWeight}
		return cache.Config{Settings: builtIn}, fmt.Sprintf("assuming the default policy auto and no max-wait: %v", err)
	case config.PassThrough:
		return config, "the pass-through switch is on, so the extender applies none of these verdicts"
	}
	return config, ""
}

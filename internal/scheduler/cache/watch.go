package cache

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// identity is what an informer needs of an object that it keeps in another form.
type identity = metav1.PartialObjectMetadata

func identify(meta metav1.ObjectMeta) identity {
	return identity{ObjectMeta: metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
	}}
}

// Watched returns the informers' settings for [Cache.Watch]. The namespace, if given, has the pass-through switch.
func Watched(namespace string) daemon.Watched {
	watched := daemon.Watched{
		&corev1.Node{}:          {Transform: daemon.Trim(NodeOf)},
		&v1alpha1.GPUTopology{}: {Transform: daemon.Trim(TopologyOf)},
		&corev1.Pod{}:           {Transform: daemon.Trim(PodOf), Field: gpupod.NotEnded},
	}
	if namespace != "" {
		name := client.ObjectKey{Namespace: namespace, Name: names.DefaultsConfigMap}
		watched[&corev1.ConfigMap{}] = daemon.Only(name)
	}
	return watched
}

// Watch has the informers fill the cache, once they are started. Call it before the cache is shared.
func (c *Cache) Watch(ctx context.Context, from informers.Cache, namespace string) (err error) {
	add := func(synced func() bool, failed error) {
		c.synced, err = append(c.synced, synced), errors.Join(err, failed)
	}
	add(daemon.Watch(ctx, from, &corev1.Node{}, c.SetNode, c.RemoveNode))
	add(daemon.Watch(ctx, from, &v1alpha1.GPUTopology{}, c.SetTopology, c.RemoveTopology))
	add(daemon.Watch(ctx, from, &corev1.Pod{}, c.SetPod, c.RemovePod))
	add(daemon.Watch(ctx, from, &corev1.PersistentVolumeClaim{}, c.SetClaim, c.RemoveClaim))
	add(daemon.Watch(ctx, from, &corev1.PersistentVolume{}, c.SetVolume, c.RemoveVolume))
	if err != nil {
		return err
	}

	// Only evictions wait for the budgets. Only moves wait for the ConfigMap, whose switch works
	// while the rest is empty.
	c.budgetsSynced, err = daemon.Watch(ctx, from, &policyv1.PodDisruptionBudget{}, c.SetBudget, c.RemoveBudget)
	if err == nil && namespace != "" {
		c.recordSynced, err = daemon.Watch(ctx, from, &corev1.ConfigMap{}, c.SetPublished, c.removePublished)
	}
	return err
}

// Ready returns an error until the cache is filled.
func (c *Cache) Ready() error {
	for _, synced := range c.synced {
		if !synced() {
			return errors.New("the extender is still reading the cluster; if that lasts, see its log")
		}
	}
	return nil
}

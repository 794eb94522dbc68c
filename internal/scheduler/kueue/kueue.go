// Package kueue shows the nodes' linked sets to Kueue's topology-aware scheduling, which chooses nodes by counting
// resources. Each node gets an extended resource that counts its sets. A Workload asks for one in the overhead of its
// pod template, which Kueue counts, and neither compares with the job nor passes on to the pods.
package kueue

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/work"
)

// allObjects is the one key of a queue whose work looks at them all.
type allObjects struct{}

// Bridge keeps the nodes' counts and the Workloads' requests true.
type Bridge struct {
	cache   *cache.Cache
	api     client.Client
	objects dynamic.Interface

	workloads     watched[workload]
	localQueues   watched[localQueue]
	clusterQueues watched[clusterQueue]
	flavors       watched[resourceFlavor]

	// offered is only for review, and counted only for recount.
	offered map[types.UID]time.Time
	counted counted
	counts  counts
	patches work.Queue[nodeName]
	edits   work.Queue[client.ObjectKey]
}

// New returns a bridge that does nothing until the manager is started.
func New(config *rest.Config, cluster *cache.Cache, api client.Client, m manager.Manager) (*Bridge, error) {
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	b := &Bridge{
		cache: cluster, api: api, objects: objects, offered: map[types.UID]time.Time{},
		workloads:     watch(objects, "workloads", (*workload).trim),
		localQueues:   watch(objects, "localqueues", dropManagedFields[*localQueue]),
		clusterQueues: watch(objects, "clusterqueues", dropManagedFields[*clusterQueue]),
		flavors:       watch(objects, "resourceflavors", dropManagedFields[*resourceFlavor]),
	}
	var recounts, reviews work.Queue[allObjects]
	err = errors.Join(
		work.AddQueue(m, "count-sets", &recounts, b.recount),
		work.AddQueue(m, "publish-sets", &b.patches, b.publish),
		work.AddQueue(m, "review-workloads", &reviews, b.review),
		work.AddQueue(m, "edit-workload", &b.edits, b.edit),
	)
	recounts.Add(allObjects{})
	reviews.Add(allObjects{})
	for _, informer := range b.informers() {
		err = errors.Join(err, m.Add(manager.RunnableFunc(func(ctx context.Context) error {
			informer.RunWithContext(ctx)
			return nil
		})))
	}
	return b, err
}

func (b *Bridge) informers() []toolscache.Controller {
	return []toolscache.Controller{b.workloads, b.localQueues, b.clusterQueues, b.flavors}
}

func (b *Bridge) ready() bool {
	for _, informer := range b.informers() {
		if !informer.HasSynced() {
			return false
		}
	}
	return b.cache.Ready() == nil
}

// Package controller carries plans out. One work queue makes a plan when the cluster has changed, and the others take
// its actions, so that a slow call for one pod holds up no plan.
package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
)

const (
	// planDelay gathers a burst of changes into one plan, and replanAfter covers for what changes with time alone.
	planDelay   = 250 * time.Millisecond
	replanAfter = time.Second
	// watchLag is how long a pod that kube-scheduler asked about may be absent from our watch.
	watchLag = time.Minute

	// workers keep a call that hangs for one pod from holding up the others.
	workers    = 4
	apiTimeout = 10 * time.Second
	// An action that fails is tried again after firstRetry, and then ever more rarely.
	firstRetry, lastRetry = time.Second, time.Minute
)

type queue[Key comparable] = workqueue.TypedRateLimitingInterface[Key]

// wholeCluster is the one key of the queues that plan and evict.
type wholeCluster struct{}

type actions struct {
	cache *cache.Cache
	api   daemon.API
	// plan is the latest. An action that it no longer has is not taken.
	plan atomic.Pointer[plan.Plan]

	wakes       queue[wake]
	evictions   queue[wholeCluster]
	withdrawals queue[*placement.Pod]
	binds       queue[*placement.Binding]
}

// New returns a manager that runs the work queues. It elects no leader: only the replica that kube-scheduler calls
// has attempts to act on. It is not given the informers either, because it would wait for all of them.
func New(config *rest.Config, cluster *cache.Cache, api daemon.API) (manager.Manager, error) {
	m, err := manager.New(config, manager.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	a := &actions{cache: cluster, api: api}
	a.plan.Store(&plan.Plan{})
	var plans queue[wholeCluster]
	if err := errors.Join(
		addQueue(m, "plan", &plans, a.makePlan),
		addQueue(m, "wake", &a.wakes, a.wake),
		addQueue(m, "evict", &a.evictions, a.evict),
		addQueue(m, "withdraw", &a.withdrawals, a.withdraw),
		addQueue(m, "settle-bind", &a.binds, a.settleBind),
	); err != nil {
		return nil, err
	}
	cluster.OnChange(func() { plans.AddAfter(wholeCluster{}, planDelay) })
	return m, nil
}

// addQueue makes the queue at once, and not when the manager starts, so that it can be filled from anywhere.
func addQueue[Key comparable](m manager.Manager, name string, q *queue[Key], work reconcile.TypedFunc[Key]) error {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)
	*q = workqueue.NewTypedRateLimitingQueue(backOff)
	_, err := controller.NewTyped(name, m, controller.TypedOptions[Key]{
		Reconciler:              work,
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   apiTimeout,
		SkipNameValidation:      new(true), // the names need only differ within one manager
		NewQueue:                func(string, workqueue.TypedRateLimiter[Key]) queue[Key] { return *q },
	})
	return err
}

// makePlan queues a plan's actions. A wake-up that the last plan had too is queued already, or backs off.
func (a *actions) makePlan(context.Context, wholeCluster) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: replanAfter}
	if a.cache.Ready() != nil {
		return again, nil
	}
	a.cache.ForgetUnseen(time.Now().Add(-watchLag))
	snapshot := a.cache.Snapshot()
	next := plan.Make(snapshot)
	last := a.plan.Swap(&next)

	for id, pod := range next.Wake {
		if old := last.Wake[id]; old == nil || old.Attempt != pod.Attempt {
			a.wakes.Add(wake{pod: id, after: pod.Attempt})
		}
	}
	if next.Eviction != nil {
		a.evictions.Add(wholeCluster{})
	}
	for pod, nomination := range next.Nominations {
		a.setNomination(pod, nomination)
	}
	for _, binding := range a.cache.Binds() {
		if snapshot.Now.Sub(binding.At) > bindOutcomeTime {
			a.binds.AddAfter(binding, settleInterval)
		}
	}
	return again, nil
}

// Package controller carries plans out. One work queue makes a plan when the cluster has changed, and the others take
// its actions, so that a slow call for one pod holds up no plan.
package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/dra"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/queue"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/work"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// planDelay gathers a burst of changes into one plan, and replanAfter covers for what changes with time alone.
	planDelay   = 100 * time.Millisecond
	replanAfter = time.Second
	// restFactor is how many times the duration of the last plan a change waits for the next, up to replanAfter.
	// Each of kube-scheduler's retries is a change, so a long queue would otherwise be planned all the time.
	restFactor = 30
	// planWait is well within the time that kube-scheduler gives a call.
	planWait = 500 * time.Millisecond
	// watchLag is how long a pod that kube-scheduler asked about may be absent from our watch.
	watchLag = time.Minute
)

// wholeCluster is the one key of the queues that are not about a single object.
type wholeCluster struct{}

// Controller makes plans, and takes their actions.
type Controller struct {
	// Manager runs the work queues. It elects no leader, since kube-scheduler's lease says which replica is at work.
	// It is not given the informers either, because it would wait for all of them.
	Manager manager.Manager

	cache   *cache.Cache
	api     daemon.API
	objects dynamic.Interface
	// planning is held while a plan is made. An action that the latest no longer has is not taken.
	planning *semaphore.Weighted
	latest   atomic.Pointer[planned]

	requeuer  *queue.Requeuer
	evictions work.Queue[wholeCluster]
	moves     work.Queue[wholeCluster]
	reports   work.Queue[snapshot.PodID]
	sizes     work.Queue[snapshot.Membership]
	deadlines work.Queue[client.ObjectKey]
	binds     work.Queue[*placement.Binding]
	writes    work.Queue[*dra.Write]
}

type planned struct {
	plan.Plan
	// reports has those that the pods do not show yet.
	reports map[snapshot.PodID]snapshot.Report
	// took is how long the plan and its reports took to make.
	took time.Duration
}

// New returns a controller that does nothing until its manager is started.
func New(
	config *rest.Config, cluster *cache.Cache, api daemon.API, registry prometheus.Registerer,
) (*Controller, error) {
	m, err := manager.New(config, manager.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	c := &Controller{Manager: m, cache: cluster, api: api, planning: semaphore.NewWeighted(1)}
	c.objects, err = dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c.requeuer, err = queue.NewRequeuer(m, cluster, api.Client)
	if err != nil {
		return nil, err
	}
	c.latest.Store(&planned{})
	var plans work.Queue[wholeCluster]
	if err := errors.Join(
		work.AddQueue(m, "plan", &plans, c.keepPlanning),
		work.AddQueue(m, "evict", &c.evictions, c.evict),
		work.AddQueue(m, "move", &c.moves, newMoveWorker(c, registry).move),
		work.AddQueue(m, "report", &c.reports, c.report),
		work.AddQueue(m, "read-size", &c.sizes, c.readSize),
		work.AddQueue(m, "read-deadline", &c.deadlines, c.readDeadline),
		work.AddQueue(m, "settle-bind", &c.binds, c.confirmBind),
		work.AddQueue(m, "settle-allocation", &c.writes, c.confirmAllocation),
	); err != nil {
		return nil, err
	}
	cluster.OnChange(func() {
		plans.AddAfter(wholeCluster{}, max(planDelay, restFactor*c.latest.Load().took))
	})
	return c, nil
}

func (c *Controller) keepPlanning(ctx context.Context, _ wholeCluster) (reconcile.Result, error) {
	if c.cache.Ready() == nil {
		c.cache.ForgetUnseen(time.Now().Add(-watchLag))
		c.plan(ctx)
	}
	for _, binding := range c.cache.Binds() {
		if time.Since(binding.At) > bindOutcomeTime {
			c.binds.AddAfter(binding, confirmInterval)
		}
	}
	for _, write := range c.cache.Writes(time.Now().Add(-bindOutcomeTime)) {
		c.writes.AddAfter(write, confirmInterval)
	}
	return reconcile.Result{RequeueAfter: replanAfter}, nil
}

// Plan makes a plan for one of kube-scheduler's calls, which is not kept waiting for a slow one.
// If the call then refuses its pod, the plan wakes that.
func (c *Controller) Plan() {
	ctx, done := context.WithTimeout(context.Background(), planWait)
	go func() {
		defer done()
		c.plan(ctx)
	}()
	<-ctx.Done()
}

// plan makes one, and queues its actions. One that the last plan had too is queued already, or backs off.
func (c *Controller) plan(ctx context.Context) {
	if c.planning.Acquire(ctx, 1) != nil {
		return
	}
	defer c.planning.Release(1)
	s := c.cache.Snapshot()
	next := &planned{Plan: plan.Make(s)}
	c.cache.Apply(s, next.Changes)
	if !s.Standby {
		next.reports = unwritten(s, next.Reports())
	}
	next.took = time.Since(s.Now)
	last := c.latest.Swap(next)

	c.requeuer.Follow(queue.RequeuesAfter(s, &next.Plan))
	for id, report := range next.reports {
		if report != last.reports[id] {
			c.reports.Add(id)
		}
	}
	for _, waiter := range next.Queue {
		if of := waiter.Pending.Gang; !s.Standby && needsReading(s, of) && c.sizes.NumRequeues(*of) == 0 {
			c.sizes.Add(*of)
		}
		job := client.ObjectKey{Namespace: waiter.Pending.Namespace, Name: waiter.Pending.Job}
		if !s.Standby && needsDeadline(waiter, s.Now) && c.deadlines.NumRequeues(job) == 0 {
			c.deadlines.Add(job)
		}
	}
	if next.Disruption != nil {
		c.evictions.Add(wholeCluster{})
	}
	c.moves.Add(wholeCluster{})
	for pod, nomination := range next.Nominations {
		c.cache.Update(pod.ID, func(p *snapshot.Pending) {
			if p.Nomination == pod.Nomination {
				p.Nomination = nomination
			}
		})
	}
}

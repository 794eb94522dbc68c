package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
)

// evict holds the node for the pod, checks the plan against the API server, and only then has the victims go.
func (c *Controller) evict(ctx context.Context, _ wholeCluster) (reconcile.Result, error) {
	e := c.latest.Load().Eviction
	if e == nil || !c.begin(e) {
		return reconcile.Result{}, nil
	}
	err := c.check(ctx, e)
	if err == nil {
		err = c.evictVictims(ctx, e)
	}
	c.cache.Update(e.For.ID, func(p *placement.Pending) {
		if p.Nomination = placement.Nominate(e.Node, time.Now(), time.Now()); err == nil {
			return
		}
		if p.Nomination = (placement.Nomination{}); len(p.Immune) == len(e.For.Immune) {
			p.EvictionFailed = time.Now() // or else the next plan has other victims
		}
	})
	if err != nil {
		slog.Warn("evicting for a pod", "pod", e.For.Key(), "error", err)
	}
	return reconcile.Result{}, nil
}

// begin nominates the node, unless anything has happened to the pod since the plan was made.
func (c *Controller) begin(e *plan.Eviction) (begun bool) {
	c.cache.Update(e.For.ID, func(p *placement.Pending) {
		retried := p.EvictionFailed != e.For.EvictionFailed || len(p.Immune) != len(e.For.Immune)
		preempts := p.Preempting != e.For.Preempting
		if begun = p.Nomination == e.For.Nomination && p.Attempt == e.For.Attempt && !preempts && !retried; begun {
			p.Nomination = placement.Nominate(e.Node, time.Now(), time.Now())
			p.Nomination.Evicting = true
		}
	})
	return begun
}

// check makes sure that every victim may go, that the pod still waits, and that a set would still come free.
func (c *Controller) check(ctx context.Context, e *plan.Eviction) error {
	for _, victim := range e.Victims {
		current, err := c.reread(ctx, victim.Pod)
		if err != nil {
			return err
		}
		if current != nil && !plan.MayEvict(e.For.Pod, gpupod.Read(current), time.Now()) {
			return fmt.Errorf("%s may no longer be evicted", victim.Key())
		}
		err = c.evictPod(ctx, victim.Pod, metav1.DryRunAll)
		// A spent budget may be filled again, and a later plan will see whether it is.
		if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !apierrors.IsTooManyRequests(err) {
			immune := append(slices.Clip(e.For.Immune), victim.ID)
			c.cache.Update(e.For.ID, func(p *placement.Pending) { p.Immune = immune })
		}
		if err != nil {
			return err
		}
	}
	pod, err := c.reread(ctx, e.For.Pod)
	if err != nil {
		return err
	}
	if pod == nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || !e.Frees(c.cache.Snapshot()) {
		return errors.New("the pod or the node has changed since the plan was made")
	}
	return nil
}

func (c *Controller) evictVictims(ctx context.Context, e *plan.Eviction) (err error) {
	purpose := fmt.Sprintf("to free %d NVLinked GPUs on %s", e.For.GPUs, e.Node)
	var evicted []string
	for _, victim := range e.Victims {
		if err = c.evictPod(ctx, victim.Pod); err != nil {
			break
		}
		evicted = append(evicted, nameFor(e.For.Pod, victim.Pod))
		c.api.Events.Eventf(gpupod.Reference(victim.Pod), corev1.EventTypeWarning, names.ReasonEvicted,
			"Evicted %s for %s, which has a higher priority", purpose, nameFor(victim.Pod, e.For.Pod))
	}
	if len(evicted) > 0 {
		c.cache.Update(e.For.ID, func(p *placement.Pending) { p.Rounds++ })
		c.api.Events.Eventf(gpupod.Reference(e.For.Pod), corev1.EventTypeNormal, names.ReasonEvicting,
			"Evicted %s %s", strings.Join(evicted, ", "), purpose)
	}
	return err
}

// nameFor names a pod in an Event of the reader. Users do not learn the names of other namespaces.
func nameFor(reader, pod *placement.Pod) string {
	if reader.Namespace != pod.Namespace {
		return "a pod of another namespace"
	}
	return "pod " + pod.Key()
}

func (c *Controller) evictPod(ctx context.Context, victim *placement.Pod, dryRun ...string) error {
	pod := gpupod.Reference(victim)
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}, DryRun: dryRun},
	}
	if err := c.api.Client.SubResource("eviction").Create(ctx, pod, eviction); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("evicting %s: %w", victim.Key(), err)
	}
	return nil
}

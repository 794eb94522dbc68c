// Package work runs work queues under controller-runtime's manager.
package work

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// workers keep a call that hangs for one key from holding up the others.
	workers     = 4
	workTimeout = 10 * time.Second
	// Work that fails is tried again after firstRetry, and then ever more rarely.
	firstRetry, lastRetry = time.Second, time.Minute
)

// Queue is a work queue.
type Queue[Key comparable] = workqueue.TypedRateLimitingInterface[Key]

// AddQueue makes the queue at once, and not when the manager starts, so that it can be filled from anywhere.
func AddQueue[Key comparable](m manager.Manager, name string, q *Queue[Key], do reconcile.TypedFunc[Key]) error {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)
	*q = workqueue.NewTypedRateLimitingQueue(backOff)
	_, err := controller.NewTyped(name, m, controller.TypedOptions[Key]{
		Reconciler:              do,
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   workTimeout,
		SkipNameValidation:      new(true), // the names need only differ within one manager
		NewQueue:                func(string, workqueue.TypedRateLimiter[Key]) Queue[Key] { return *q },
	})
	return err
}

package daemon

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Watch calls set for every object of a kind that is added or changed, and remove for every one
// that goes, also when another of the same name takes its place. The objects are the cache's own
// and must not be changed. The result reports whether set has seen all that existed at the start.
// T is the kind's type, or what its [Trim] makes of it.
func Watch[T client.Object](
	ctx context.Context, caches cache.Cache, kind client.Object, set, remove func(T),
) (toolscache.InformerSynced, error) {
	informer, err := caches.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(Handler(set, remove))
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	return registration.HasSynced, nil
}

// Handler adapts the functions of [Watch] to client-go's untyped interface.
func Handler[T client.Object](set, remove func(T)) toolscache.ResourceEventHandler {
	return handler[T]{set, remove}
}

type handler[T client.Object] struct{ set, remove func(T) }

func (h handler[T]) OnAdd(added any, _ bool) {
	if object, ok := added.(T); ok {
		h.set(object)
	}
}

func (h handler[T]) OnUpdate(before, after any) {
	old, oldOK := before.(T)
	object, ok := after.(T)
	if !oldOK || !ok {
		return
	}
	if old.GetUID() != object.GetUID() {
		h.remove(old)
	}
	h.set(object)
}

func (h handler[T]) OnDelete(deleted any) {
	if tombstone, ok := deleted.(toolscache.DeletedFinalStateUnknown); ok {
		deleted = tombstone.Obj
	}
	if object, ok := deleted.(T); ok {
		h.remove(object)
	}
}

// Trim returns a cache transform that keeps only what trim returns. It leaves alone what is trimmed already.
func Trim[Whole, Kept client.Object](trim func(Whole) Kept) toolscache.TransformFunc {
	return func(received any) (any, error) {
		if object, ok := received.(Whole); ok {
			return trim(object), nil
		}
		return received, nil
	}
}

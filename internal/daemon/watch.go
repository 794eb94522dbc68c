package daemon

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) { set(added.(T)) },
		UpdateFunc: func(before, after any) {
			if before.(T).GetUID() != after.(T).GetUID() {
				remove(before.(T))
			}
			set(after.(T))
		},
		DeleteFunc: func(deleted any) {
			if tombstone, ok := deleted.(toolscache.DeletedFinalStateUnknown); ok {
				deleted = tombstone.Obj
			}
			if object, ok := deleted.(T); ok {
				remove(object)
			}
		},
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

// newInformer makes one that trims each page of a list as it arrives. Where the API server cannot stream a list, a
// plain one holds all objects whole before it trims any, which takes several times the memory of the cache.
func (watched Watched) newInformer(
	source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	for object, settings := range watched {
		var ofOneNode bool // a short list is better left to the API server's cache
		if settings.Field != nil {
			_, ofOneNode = settings.Field.RequiresExactMatch("spec.nodeName")
		}
		if reflect.TypeOf(object) == reflect.TypeOf(kind) && settings.Transform != nil && !ofOneNode {
			source = trimmingPages(toolscache.ToListerWatcherWithContext(source), settings.Transform)
		}
	}
	return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
}

func trimmingPages(source toolscache.ListerWatcherWithContext, trim toolscache.TransformFunc) *toolscache.ListWatch {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// With a version, the API server may ignore the limit. Without, the list is the latest, which will always do.
		// A caller that sets no limit takes the answer for the whole list.
		if options.Limit > 0 {
			options.ResourceVersion, options.ResourceVersionMatch = "", ""
		}
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		position, trimmed := page.(metav1.ListInterface), &internalversion.List{}
		trimmed.ResourceVersion, trimmed.Continue = position.GetResourceVersion(), position.GetContinue()
		return trimmed, meta.EachListItem(page, func(item runtime.Object) error {
			kept, err := trim(item)
			if err == nil {
				trimmed.Items = append(trimmed.Items, kept.(runtime.Object))
			}
			return err
		})
	}
	return &toolscache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: source.WatchWithContext}
}

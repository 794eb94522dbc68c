package daemon

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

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

package daemon

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// EachItem calls visit for each object of the list's kind. It reads in pages, so that a large cluster's objects are
// never all in memory. The list must be empty, and stays so. An object that visit keeps does not keep its page.
func EachItem[Item client.Object](
	ctx context.Context, api client.Reader, list client.ObjectList, visit func(Item), options ...client.ListOption,
) error {
	pages := pager.New(func(ctx context.Context, paging metav1.ListOptions) (runtime.Object, error) {
		page := list.DeepCopyObject().(client.ObjectList)
		request := &client.ListOptions{Limit: paging.Limit, Continue: paging.Continue}
		return page, api.List(ctx, page, request.ApplyOptions(options))
	})
	pages.PageBufferSize = 0 // the next page is read while this one is visited, and no more
	return pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("a %T holds a %T, and not a %T", list, object, item)
		}
		visit(item)
		return nil
	})
}

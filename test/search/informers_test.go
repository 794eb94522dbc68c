package search

import (
	"context"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// informers stands in for the extender's. It hands each event to the handler of its kind at once.
type informers struct {
	cache.Cache
	settings map[client.Object]cache.ByObject
	byKind   map[reflect.Type]*informer
	// gate holds up whoever asks whether the nodes are synced. The planning loop does that before each plan.
	gate gate
}

type informer struct {
	cache.Informer
	toolscache.ResourceEventHandlerRegistration
	transform toolscache.TransformFunc
	handler   toolscache.ResourceEventHandler
	gate      *gate
}

func newInformers(settings map[client.Object]cache.ByObject) *informers {
	return &informers{settings: settings, byKind: map[reflect.Type]*informer{}}
}

func (all *informers) GetInformer(
	_ context.Context, kind client.Object, _ ...cache.InformerGetOption,
) (cache.Informer, error) {
	i := &informer{transform: func(object any) (any, error) { return object, nil }, gate: &gate{}}
	if _, isNode := kind.(*corev1.Node); isNode {
		i.gate = &all.gate
	}
	for object, settings := range all.settings {
		if reflect.TypeOf(object) == reflect.TypeOf(kind) && settings.Transform != nil {
			i.transform = settings.Transform
		}
	}
	all.byKind[reflect.TypeOf(kind)] = i
	return i, nil
}

func (i *informer) AddEventHandler(
	handler toolscache.ResourceEventHandler,
) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handler = handler
	return i, nil
}

func (i *informer) HasSynced() bool {
	i.gate.pass()
	return true
}

func (i *informer) HasSyncedChecker() toolscache.DoneChecker { return nil }

// deliver drops an event whose kind is not watched.
func (all *informers) deliver(e event) error {
	i := all.byKind[reflect.TypeOf(e.object())]
	if i == nil {
		return nil
	}
	kept, err := i.transform(e.object())
	switch {
	case err != nil:
		return err
	case e.next == nil:
		i.handler.OnDelete(kept)
	default:
		i.handler.OnAdd(kept, false)
	}
	return nil
}

// gate is open at first.
type gate struct {
	mu     sync.Mutex
	opened chan struct{}
}

// close shuts the gate, and returns the function that opens it.
func (g *gate) close() (open func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	opened := make(chan struct{})
	g.opened = opened
	return func() { close(opened) }
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}

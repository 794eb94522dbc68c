package search

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/dra"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/controller"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/extender"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// product is one run of the extender's cache, controller and verbs, with the default settings.
// No other file imports them.
type product struct {
	t          *testing.T
	cache      *cache.Cache
	controller *controller.Controller
	extender   *extender.Extender
	handler    http.Handler
	stop       func()
}

// startProduct returns an extender with an empty cache. It calls onChange where it would schedule a plan, and makes
// one only when it is told to, or for a verb.
func startProduct(t *testing.T, server *apiServer, withDRA bool, onChange func()) *product {
	p := &product{t: t, cache: cache.New(cache.Config{Settings: placement.DefaultSettings, DRA: withDRA})}
	api := daemon.API{Client: server.client(), Events: server}
	config := &rest.Config{Host: "http://model.invalid", Transport: server, QPS: -1}
	registry := prometheus.NewRegistry()

	var err error
	p.controller, err = controller.New(config, p.cache, api, registry)
	lab.Must(t, err)
	p.cache.OnChange(onChange)
	p.extender = extender.New(p.cache, p.plan, api, registry)
	p.extender.ReadSize = p.controller.ReadSize
	p.handler = p.extender.Handler()

	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- p.controller.Manager.Start(ctx) }()
	synctest.Wait()
	p.stop = func() {
		cancel()
		lab.Must(t, <-stopped)
	}
	return p
}

// plan makes a plan, and waits until the controller has taken its actions.
func (p *product) plan() {
	p.controller.Plan()
	synctest.Wait()
}

// call sends one of kube-scheduler's requests to the handler, without a network.
func call[Result any](p *product, verb string, args any) (result Result) {
	body, err := json.Marshal(args)
	lab.Must(p.t, err)
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, "/"+verb, bytes.NewReader(body))
	lab.Must(p.t, err)
	request.RemoteAddr = "127.0.0.1:1"
	response := httptest.NewRecorder()
	p.handler.ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		p.t.Fatalf("%s: %s", verb, response.Body)
	}
	lab.Must(p.t, json.Unmarshal(response.Body.Bytes(), &result))
	return result
}

// allocate is the webhook's review of a claim's allocation. It returns the devices to store instead, if any.
func (p *product) allocate(claim *resourcev1.ResourceClaim) ([]string, error) {
	return p.extender.Allocate(p.t.Context(), claim)
}

// set shows the cache a new or changed object.
func (p *product) set(object client.Object) {
	switch object := object.(type) {
	case *corev1.Pod:
		p.cache.SetPod(cache.PodOf(object))
	case *corev1.Node:
		p.cache.SetNode(cache.NodeOf(object))
	case *v1alpha1.GPUTopology:
		p.cache.SetTopology(cache.TopologyOf(object))
	case *policyv1.PodDisruptionBudget:
		p.cache.SetBudget(object)
	case *corev1.PersistentVolume:
		p.cache.SetVolume(object)
	case *corev1.PersistentVolumeClaim:
		p.cache.SetClaim(object)
	case *resourcev1.ResourceClaim:
		p.cache.SetResourceClaim(dra.ClaimOf(object))
	case *resourcev1.ResourceSlice:
		p.cache.SetSlice(object)
	case *resourcev1.DeviceClass:
		p.cache.SetClass(object)
	default:
		panic(fmt.Sprintf("the cache is not shown a new %T", object))
	}
}

// remove shows the cache that an object has gone.
func (p *product) remove(object client.Object) {
	switch object := object.(type) {
	case *corev1.Pod:
		p.cache.RemovePod(cache.PodOf(object))
	case *corev1.Node:
		p.cache.RemoveNode(cache.NodeOf(object))
	case *v1alpha1.GPUTopology:
		p.cache.RemoveTopology(cache.TopologyOf(object))
	case *resourcev1.ResourceClaim:
		p.cache.RemoveResourceClaim(dra.ClaimOf(object))
	case *resourcev1.ResourceSlice:
		p.cache.RemoveSlice(object)
	default:
		panic(fmt.Sprintf("the cache is not shown a deleted %T", object))
	}
}

// reservations is all that the invariants learn of the extender's memory.
func (p *product) reservations() (all []reservation) {
	snapshot := p.cache.Snapshot()
	for _, n := range snapshot.Nodes {
		for _, r := range snapshot.Holds(n) {
			all = append(all, reservation{
				owner: string(r.For.ID), priority: r.For.Priority, node: n.Name, gpus: r.GPUs, reason: string(r.Kind),
			})
		}
	}
	return all
}

package search

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// apiServer serves the extender's calls from the cluster, in memory.
type apiServer struct {
	record.FakeRecorder
	cluster *cluster
	// called wakes the world's loop.
	called chan struct{}

	// mu orders the extender's workers. They run only while the world's loop waits, so that needs no lock.
	mu sync.Mutex
	// evicted are the extender's victims, until an Event says for which pod they went.
	evicted []*pod
	// disruptions are the evictions that the world has yet to check.
	disruptions []disruption
}

func (a *apiServer) client() client.Client {
	return interceptor.NewClient(nil, interceptor.Funcs{
		Get: func(_ context.Context, _ client.WithWatch, key client.ObjectKey, into client.Object,
			_ ...client.GetOption,
		) error {
			return a.get(key.Name, into)
		},
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return notFound("DeviceTaintRules") // nothing else is listed
		},
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, patch client.Patch,
			_ ...client.PatchOption,
		) error {
			return a.patch(object, patch)
		},
		SubResourcePatch: func(_ context.Context, _ client.Client, _ string, object client.Object, patch client.Patch,
			_ ...client.SubResourcePatchOption,
		) error {
			return a.patch(object, patch)
		},
		SubResourceCreate: func(_ context.Context, _ client.Client, _ string, object, body client.Object,
			_ ...client.SubResourceCreateOption,
		) error {
			return a.create(object, body)
		},
	})
}

// handOver orders the world's writes so far before the calls of workers that a timer wakes.
func (a *apiServer) handOver() {
	a.mu.Lock()
	defer a.mu.Unlock()
}

// begin starts a call, and returns the function that ends it.
func (a *apiServer) begin() (end func()) {
	a.mu.Lock()
	select {
	case a.called <- struct{}{}:
	default:
	}
	return a.mu.Unlock
}

func notFound(name string) error { return apierrors.NewNotFound(corev1.Resource("objects"), name) }

func (a *apiServer) get(name string, into client.Object) error {
	defer a.begin()()
	switch into := into.(type) {
	case *corev1.Pod:
		p := a.cluster.pod(name)
		if p == nil {
			return notFound(name)
		}
		p.DeepCopyInto(into)
	case *batchv1.Job:
		*into = *a.cluster.workload(name).jobObject()
	default:
		return fmt.Errorf("the model cannot get a %T", into)
	}
	return nil
}

// RoundTrip serves the dynamic client, which reads Jobs.
func (a *apiServer) RoundTrip(request *http.Request) (*http.Response, error) {
	var job batchv1.Job
	err := a.get(path.Base(request.URL.Path), &job)
	if err != nil {
		return nil, err
	}
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	err = json.NewEncoder(response).Encode(job)
	return response.Result(), err
}

// patch merges a pod's annotations and conditions. For a DeviceClass, it only tells the watches.
func (a *apiServer) patch(object client.Object, patch client.Patch) error {
	defer a.begin()()
	if class, isClass := object.(*resourcev1.DeviceClass); isClass {
		a.cluster.announce(class)
		return nil
	}
	p := a.cluster.pod(object.GetName())
	if p == nil {
		return notFound(object.GetName())
	}
	var changes corev1.Pod
	data, err := patch.Data(object)
	err = cmp.Or(err, json.Unmarshal(data, &changes))
	if err != nil {
		return err
	}
	if changes.ResourceVersion != "" && changes.ResourceVersion != p.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("pods"), p.Name, nil)
	}
	if text := changes.Annotations[queueAnnotation]; text != "" && text != p.Annotations[queueAnnotation] {
		a.cluster.logf("%v is told: %s", p, text)
	}
	update(a.cluster, &p.Pod, func(object *corev1.Pod) {
		maps.Copy(object.Annotations, changes.Annotations)
		for _, condition := range changes.Status.Conditions {
			setCondition(object, condition)
		}
	})
	return nil
}

func (a *apiServer) create(object, body client.Object) error {
	defer a.begin()()
	p := a.cluster.podByUID(string(object.GetUID()))
	if p == nil {
		return notFound(object.GetName())
	}
	switch body := body.(type) {
	case *corev1.Binding:
		a.cluster.bind(p, a.cluster.node(body.Target.Name), body.Annotations)
	case *policyv1.Eviction:
		if !p.mayBeEvicted() {
			return apierrors.NewTooManyRequests("the pod's disruption budget is spent", 0)
		}
		if len(body.DeleteOptions.DryRun) == 0 {
			a.cluster.evict(p, "evicted by the extender")
			a.evicted = append(a.evicted, p)
		}
	default:
		return fmt.Errorf("the model cannot create a %T", body)
	}
	return nil
}

// bind gives a pod its node, and the GPUs of its claim or else of its promise.
func (c *cluster) bind(p *pod, n *node, annotations map[string]string) {
	p.node = n
	p.boundAt = time.Now()
	p.set, _ = n.links.Lookup(strings.Split(annotations[gpusAnnotation], ",")) // an invariant checks the count
	if p.claim != nil {
		p.set = allocatedGPUs(p.claim, n)
	}
	update(c, &p.Pod, func(object *corev1.Pod) {
		object.Spec.NodeName = n.Name
		object.Status.NominatedNodeName = ""
		maps.Copy(object.Annotations, annotations)
		setCondition(object, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	})
	c.logf("%v is bound to %s, GPUs %v (%v)", p, n.Name, p.set, n.links.Quality(p.set))
}

func allocatedGPUs(claim *resourcev1.ResourceClaim, n *node) (gpus topology.Set) {
	for _, result := range claim.Status.Allocation.Devices.Results {
		for gpu := range n.links.Len() {
			if result.Device == lab.DeviceName(gpu, n.links.Len()) {
				gpus = gpus.With(gpu)
			}
		}
	}
	return gpus
}

// Event records one of the extender's. One kind says for which pod the last evictions were made.
func (a *apiServer) Event(object runtime.Object, kind, reason, message string) {
	defer a.begin()()
	about := string(object.(client.Object).GetUID())
	if kind == corev1.EventTypeWarning || reason == evictingReason {
		a.cluster.logf("%s has the Event %s: %s", about, reason, message)
	}
	if reason == evictingReason {
		a.disruptions = append(a.disruptions, disruption{pod: a.cluster.podByUID(about), victims: a.evicted})
		a.evicted = nil
	}
}

// Eventf is [apiServer.Event] with a format.
func (a *apiServer) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	a.Event(object, kind, reason, fmt.Sprintf(format, args...))
}

package kueue

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// reviewAfter is how soon a Workload stops asking for sets that it would wait for in vain.
const reviewAfter, offerAgainAfter = 5 * time.Second, time.Minute

// Handle has a Workload ask for sets from its creation on, since Kueue may admit it at once.
func (b *Bridge) Handle(ctx context.Context, request admission.Request) admission.Response {
	var w workload
	if err := json.Unmarshal(request.Object.Raw, &w); err != nil {
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("reading the Workload: %w", err))
	}
	if w.Namespace = request.Namespace; w.reserved() || w.finished() || !b.ready() {
		return admission.Allowed("")
	}
	patch, err := b.patchFor(ctx, &w)
	if err != nil {
		return admission.Allowed("").WithWarnings(names.Project + " leaves the Workload as it is: " + err.Error())
	}
	return admission.Patched("", patch...)
}

// patchFor is empty if the Workload asks for what it needs.
func (b *Bridge) patchFor(ctx context.Context, w *workload) (patch []jsonpatch.Operation, err error) {
	for i, kind := range newJudge(b.cache.Snapshot(), b.flavorsOf).needs(w) {
		set := w.Spec.PodSets[i]
		if kind == set.asks() {
			continue
		}
		overhead := corev1.ResourceList{}
		maps.Copy(overhead, set.Template.Spec.Overhead)
		// Kueue adds a runtime class's overhead only where a template has none.
		if name := set.Template.Spec.RuntimeClassName; name != nil && len(overhead) == 0 {
			var class nodev1.RuntimeClass
			if err := b.api.Get(ctx, client.ObjectKey{Name: *name}, &class); err != nil {
				return nil, err
			}
			if class.Overhead != nil {
				maps.Copy(overhead, class.Overhead.PodFixed)
			}
		}
		if delete(overhead, corev1.ResourceName(set.asks().Resource())); kind.GPUs > 0 {
			overhead[corev1.ResourceName(kind.Resource())] = resource.MustParse("1")
		}
		path := fmt.Sprintf("/spec/podSets/%d/template/spec/overhead", i)
		patch = append(patch, jsonpatch.NewOperation("add", path, overhead))
	}
	return patch, nil
}

func (w *workload) asksForSets() bool {
	return slices.ContainsFunc(w.Spec.PodSets, func(set podSet) bool { return set.asks().GPUs > 0 })
}

// review finds the waiting Workloads that ask for other sets than they need.
func (b *Bridge) review(context.Context, allObjects) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: reviewAfter}
	if !b.ready() || b.cache.Snapshot().Standby {
		return again, nil
	}
	maps.DeleteFunc(b.offered, func(_ types.UID, at time.Time) bool { return time.Since(at) > offerAgainAfter })
	judge := newJudge(b.cache.Snapshot(), b.flavorsOf)
	asks := func(set podSet, kind names.SetKind) bool { return set.asks() == kind }
	for _, w := range b.workloads.all() {
		_, offered := b.offered[w.UID]
		if w.reserved() || w.finished() || offered && !w.asksForSets() ||
			slices.EqualFunc(w.Spec.PodSets, judge.needs(w), asks) {
			continue
		}
		if b.edits.Add(client.ObjectKeyFromObject(w)); !w.asksForSets() {
			b.offered[w.UID] = time.Now()
		}
	}
	return again, nil
}

// edit gives a Workload that asks for no sets a patch that changes nothing. That offers it to the webhook, unless
// an admin has told the API server to leave its namespace alone.
func (b *Bridge) edit(ctx context.Context, key client.ObjectKey) (_ reconcile.Result, err error) {
	var patch []jsonpatch.Operation
	w := b.workloads.get(key.Namespace, key.Name)
	if w.Name == "" || w.reserved() {
		return reconcile.Result{}, nil
	}
	if w.asksForSets() {
		patch, err = b.patchFor(ctx, w)
	}
	if err == nil {
		unchanged := jsonpatch.NewOperation("replace", "/metadata/resourceVersion", w.ResourceVersion)
		encoded, _ := json.Marshal(append(patch, unchanged)) // it has no value that JSON lacks
		workloads := b.objects.Resource(resourceOf("workloads")).Namespace(w.Namespace)
		_, err = workloads.Patch(ctx, w.Name, types.JSONPatchType, encoded, metav1.PatchOptions{})
	}
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) { // a later review sees the newer version
		return reconcile.Result{}, fmt.Errorf("changing the sets that the Workload %s asks for: %w", key, err)
	}
	return reconcile.Result{}, nil
}

package kueue

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Handle has a Workload ask for sets from its creation on, since Kueue may admit it at once.
// It has no side effects, as the chart declares.
func (b *Bridge) Handle(ctx context.Context, request admission.Request) admission.Response {
	var w workload
	if err := json.Unmarshal(request.Object.Raw, &w); err != nil {
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("reading the Workload: %w", err))
	}
	w.Namespace = request.Namespace
	if !w.waiting() || !b.ready() {
		return admission.Allowed("")
	}
	patch, err := b.patchFor(ctx, &w)
	if err != nil {
		return admission.Allowed("").WithWarnings(names.Project + " leaves the Workload as it is: " + err.Error())
	}
	return admission.Patched("", patch...)
}

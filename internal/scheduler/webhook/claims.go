package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

const claimsPath = "/claims"

// Claims is the extender's part in the review of ResourceClaims.
type Claims struct {
	// Host is the name of this replica's pod.
	Host string
	// MayTakeGPUs reports whether a pod with these claims could get a device of NVIDIA's driver.
	MayTakeGPUs func(*corev1.Pod, []resourcev1.DeviceClaim) bool
	// Allocate returns the devices for a first allocation's results, or none to leave them.
	Allocate func(context.Context, *resourcev1.ResourceClaim) ([]string, error)
}

// claimsGPUs is also true if a claim cannot be read, as when it is created after its pod. Two schedulers could
// allocate one GPU twice, while ours does no harm to a pod that needs none.
func (w *Webhook) claimsGPUs(ctx context.Context, pod *corev1.Pod) bool {
	if w.config.Claims == nil {
		return false
	}
	var specs []resourcev1.DeviceClaim
	for _, entry := range pod.Spec.ResourceClaims {
		var claim resourcev1.ResourceClaim
		var template resourcev1.ResourceClaimTemplate
		var err error
		if name := entry.ResourceClaimName; name != nil {
			err = w.api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: *name}, &claim)
		} else if name := entry.ResourceClaimTemplateName; name != nil {
			err = w.api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: *name}, &template)
		}
		if err != nil {
			return true
		}
		specs = append(specs, claim.Spec.Devices, template.Spec.Spec.Devices)
	}
	return w.config.Claims.MayTakeGPUs(pod, specs)
}

// reviewClaim sees a write to a claim's status by one of the project's kube-schedulers.
func (w *Webhook) reviewClaim(ctx context.Context, request admission.Request) admission.Response {
	var claim, old resourcev1.ResourceClaim
	err := errors.Join(json.Unmarshal(request.Object.Raw, &claim), json.Unmarshal(request.OldObject.Raw, &old))
	switch dryRun := request.DryRun != nil && *request.DryRun; {
	case err != nil:
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("reading the claim: %w", err))
	case dryRun || claim.Status.Allocation == nil || old.Status.Allocation != nil:
		return admission.Allowed("")
	case claim.ResourceVersion == "":
		claim.ResourceVersion = old.ResourceVersion
	case claim.ResourceVersion != old.ResourceVersion:
		return admission.Allowed("") // the API server goes on to answer with a conflict
	}
	if writer := writerOf(request); writer != "" && writer != w.config.Claims.Host {
		response, err := w.forward(ctx, writer, request)
		if err != nil {
			return admission.Denied(fmt.Sprintf("%sasking the extender of %s: %v", names.MessagePrefix, writer, err))
		}
		return response
	}

	devices, err := w.config.Claims.Allocate(ctx, &claim)
	if err != nil {
		return admission.Denied(names.MessagePrefix + err.Error())
	}
	var patches []jsonpatch.Operation
	for i, device := range devices {
		path := fmt.Sprintf("/status/allocation/devices/results/%d/device", i)
		patches = append(patches, jsonpatch.NewOperation("replace", path, device))
	}
	return admission.Patched("", patches...)
}

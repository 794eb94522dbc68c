package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// podNameKey is where the API server names the pod whose token a request came with.
const podNameKey = "authentication.kubernetes.io/pod-name"

// replicas is how to reach the others. The API server calls any of them, and only the one beside the kube-scheduler
// that writes knows which GPUs are being given out.
type replicas struct {
	port string

	mu     sync.Mutex
	bundle []byte
	client *http.Client
	// pod and address are those of the last writer.
	pod, address string
}

func writerOf(request admission.Request) string {
	if pods := request.UserInfo.Extra[podNameKey]; len(pods) == 1 {
		return pods[0]
	}
	return ""
}

// trust takes the name and the certificates by which the API server knows the webhook.
func (r *replicas) trust(host string, bundle []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes.Equal(bundle, r.bundle) {
		return
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	r.bundle, r.client = bundle, &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: host},
		ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second},
	}}
}

func (w *Webhook) reach(ctx context.Context, writer string) (_ *http.Client, url string, _ error) {
	r := &w.replicas
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pod != writer {
		var pod corev1.Pod
		if err := w.api.Get(ctx, client.ObjectKey{Namespace: w.config.Namespace, Name: writer}, &pod); err != nil {
			return nil, "", err
		}
		if pod.Status.PodIP == "" {
			return nil, "", errors.New("its pod has no address yet")
		}
		r.pod, r.address = writer, pod.Status.PodIP
	}
	return r.client, "https://" + net.JoinHostPort(r.address, r.port) + claimsPath, nil
}

// forward has the writer's own replica answer.
func (w *Webhook) forward(
	ctx context.Context, writer string, request admission.Request,
) (_ admission.Response, err error) {
	request.UserInfo.Extra = nil // so that it is not passed on again
	review := admissionv1.AdmissionReview{Request: &request.AdmissionRequest}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	body, encodeErr := json.Marshal(review)
	peer, url, reachErr := w.reach(ctx, writer)
	call, callErr := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err := errors.Join(encodeErr, reachErr, callErr); err != nil {
		return admission.Response{}, err
	}
	call.Header.Set("Content-Type", "application/json")
	reply, err := peer.Do(call)
	if err != nil {
		w.replicas.forget() // a pod's address changes with its sandbox
		return admission.Response{}, err
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(&review); err != nil || review.Response == nil {
		noReview := fmt.Errorf("its answer, with the status %s, is no review", reply.Status)
		return admission.Response{}, errors.Join(noReview, err)
	}
	return admission.Response{AdmissionResponse: *review.Response}, nil
}

func (r *replicas) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pod = ""
}

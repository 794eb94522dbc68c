package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// write is a claim's first allocation, by the kube-scheduler in the named pod.
func write(t *testing.T, name, writer string) (request admission.Request) {
	t.Helper()
	claim := lab.Claim(name, 1)
	claim.ResourceVersion = "1"
	old, oldErr := json.Marshal(claim)
	claim.Status.Allocation = &resourcev1.AllocationResult{}
	next, err := json.Marshal(claim)
	lab.Must(t, errors.Join(oldErr, err))
	request.OldObject.Raw, request.Object.Raw = old, next
	request.UserInfo.Extra = map[string]authenticationv1.ExtraValue{podNameKey: {writer}}
	return request
}

func TestTheWritersOwnReplicaDecides(t *testing.T) {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Must(t, err)
	_, port, _ := net.SplitHostPort(probe.Addr().String())
	lab.Must(t, probe.Close())
	api, replicas := installed(nil), map[string]*Webhook{}
	for name, address := range map[string]string{"standby": "127.0.0.1", "leader": "127.0.0.2"} {
		pod := &corev1.Pod{Status: corev1.PodStatus{PodIP: address}}
		pod.Namespace, pod.Name = "system", name
		lab.Must(t, api.Create(t.Context(), pod))
		allocate := func(_ context.Context, claim *resourcev1.ResourceClaim) ([]string, error) {
			if claim.Name == "refused" {
				return nil, errors.New("no, says the " + name)
			}
			return []string{"gpu-of-" + name}, nil
		}
		config := Config{
			Address: net.JoinHostPort(address, port), Namespace: "system", CertLife: testLife,
			Claims: &Claims{Host: name, Allocate: allocate},
		}
		w := New(config, api, lease(true), prometheus.NewRegistry())
		replicas[name] = w
		go func() { _ = w.Run(t.Context()) }() // a failure shows below
		lab.Must(t, lab.Until(t.Context(), w.Ready))
	}

	for _, test := range []struct{ claim, writer, want string }{
		{"claim", "standby", "true gpu-of-standby"},
		{"claim", "leader", "true gpu-of-leader"},
		{"refused", "leader", "false no, says the leader"},
		{"claim", "gone", "false asking the extender of gone"},
	} {
		request := write(t, test.claim, test.writer)
		response := replicas["standby"].reviewClaim(t.Context(), request)
		lab.Must(t, response.Complete(request))
		allowed, words, _ := strings.Cut(test.want, " ")
		if got := fmt.Sprint(string(response.Patch), response.Result); fmt.Sprint(response.Allowed) != allowed ||
			!strings.Contains(got, words) {
			t.Errorf("%+v: got %t %s", test, response.Allowed, got)
		}
	}
}

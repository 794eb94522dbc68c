package extender

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// rig is an extender whose API server takes only bindings.
type rig struct {
	fixture.Cluster
	*Extender
	api    *bindings
	events *record.FakeRecorder
}

type bindings struct {
	written []*corev1.Binding
	err     error
}

func (b *bindings) create(
	_ context.Context, _ client.Client, _ string, _, binding client.Object, _ ...client.SubResourceCreateOption,
) error {
	b.written = append(b.written, binding.(*corev1.Binding))
	return b.err
}

func newRig(t *testing.T, nodes ...string) rig {
	return rigOn(fixture.New(t, nodes...))
}

func rigOn(cluster fixture.Cluster) rig {
	r := rig{Cluster: cluster, api: &bindings{}, events: record.NewFakeRecorder(10)}
	api := fixture.Client().WithInterceptorFuncs(interceptor.Funcs{SubResourceCreate: r.api.create}).Build()
	r.Extender = New(r.Cache, func() { r.Plan() }, daemon.API{Client: api, Events: r.events}, prometheus.NewRegistry())
	return r
}

func call[Result result, Args arguments](t *testing.T, r rig, verb string, args Args) (result Result) {
	t.Helper()
	body, err := json.Marshal(args)
	lab.Must(t, err)
	response := post(t.Context(), r, "127.0.0.1:1", verb, body)
	if err := json.Unmarshal(response.Body.Bytes(), &result); err != nil || response.Code != http.StatusOK {
		t.Fatalf("%s: status %d, %v: %s", verb, response.Code, err, response.Body)
	}
	return result
}

func post(ctx context.Context, r rig, peer, verb string, body []byte) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+verb, bytes.NewReader(body))
	request.RemoteAddr = peer
	response := httptest.NewRecorder()
	r.Handler().ServeHTTP(response, request)
	return response
}

func TestVerbsAnswerOnlyOnLoopback(t *testing.T) {
	for peer, want := range map[string]int{
		"127.0.0.1:1": http.StatusBadRequest, "[::1]:1": http.StatusBadRequest, "192.0.2.7:1": http.StatusForbidden,
	} {
		for verb := range strings.FieldsSeq("filter prioritize bind preempt") {
			if got := post(t.Context(), newRig(t), peer, verb, []byte("{}")).Code; got != want {
				t.Errorf("%s from %s: status %d, want %d", verb, peer, got, want)
			}
		}
	}
}

func TestAnEmptyListOfNodesIsNotAMissingOne(t *testing.T) {
	for nodes, want := range map[string]string{
		`, "NodeNames": []`: `"Nodes":null,"NodeNames":[]`,
		`, "Nodes": {}`:     `"NodeNames":null`,
		"":                  "neither NodeNames nor Nodes",
	} {
		got := post(t.Context(), newRig(t), "127.0.0.1:1", "filter", []byte(`{"Pod": {}`+nodes+"}")).Body.String()
		if !strings.Contains(got, want) {
			t.Errorf("with %q: got %s, want %s", nodes, got, want)
		}
	}
}

func TestARequestPastTheLimitIsRefused(t *testing.T) {
	got := post(t.Context(), newRig(t), "127.0.0.1:1", "filter", make([]byte, maxBody+1)).Body.String()
	if !strings.Contains(got, "request body too large") {
		t.Errorf("got %s", got)
	}
}

func TestALongReplyLeavesTheConnectionOpen(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(newRig(t).Handler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	nodes := slices.Repeat([]string{"node"}, 1000)
	body, err := json.Marshal(extenderv1.ExtenderArgs{Pod: fixture.Pod("pod", 1), NodeNames: &nodes})
	lab.Must(t, err)
	for range 20 {
		// This is how kube-scheduler reads a reply.
		response, err := server.Client().Post(server.URL+"/prioritize", "application/json", bytes.NewReader(body))
		lab.Must(t, err)
		lab.Must(t, json.NewDecoder(response.Body).Decode(&extenderv1.HostPriorityList{}))
		lab.Must(t, response.Body.Close())
	}
	if got := connections.Load(); got != 1 {
		t.Errorf("the calls took %d connections, want 1", got)
	}
}

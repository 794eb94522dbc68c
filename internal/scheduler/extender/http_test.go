package extender

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
)

func TestVerbsAnswerOnlyOnLoopback(t *testing.T) {
	handler := New(Config{}, daemon.API{}, prometheus.NewRegistry()).Handler()
	for peer, want := range map[string]int{"127.0.0.1:1": http.StatusBadRequest, "[::1]:1": http.StatusBadRequest, "192.0.2.7:1": http.StatusForbidden} {
		for _, verb := range []string{"/filter", "/prioritize", "/bind", "/preempt"} {
			request, response := httptest.NewRequestWithContext(t.Context(), http.MethodPost, verb, strings.NewReader("{}")), httptest.NewRecorder()
			request.RemoteAddr = peer
			if handler.ServeHTTP(response, request); response.Code != want {
				t.Errorf("%s from %s: status %d, want %d", verb, peer, response.Code, want)
			}
		}
	}
}

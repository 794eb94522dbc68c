package integration

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// slowBinds stands between an extender and the API server. It answers each bind of a pod named
// slow with a timeout, and keeps the first. land then lets that one through.
func slowBinds(t *testing.T) (kubeconfig string, timedOut <-chan struct{}, land func()) {
	t.Helper()
	server, err := url.Parse(cluster.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(cluster.Config)
	must(t, err)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)

	kept, timeouts := make(chan *http.Request, 1), make(chan struct{}, 100)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/slow/binding") {
			proxy.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		late := r.Clone(t.Context())
		late.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case kept <- late:
		default:
		}
		w.WriteHeader(http.StatusGatewayTimeout)
		timeouts <- struct{}{}
	}))
	t.Cleanup(front.Close)

	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: front.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig))
	return kubeconfig, timeouts, func() { proxy.ServeHTTP(httptest.NewRecorder(), <-kept) }
}

func TestABindThatTimesOutAndStillSucceeds(t *testing.T) {
	node := addNode(t, "two-islands")
	kubeconfig, timedOut, land := slowBinds(t)
	scheduler := lab.Through(startScheduler(t, "--kubeconfig="+kubeconfig))

	slow := lab.Pod("slow", 4, lab.On(node.Name), scheduler)
	must(t, cluster.Client.Create(t.Context(), slow))
	<-timedOut
	<-timedOut // kube-scheduler has given the first up, and tried again

	wantGPUs(t, submit(t, 4, lab.On(node.Name), scheduler), node, "4,5,6,7")
	land()
	wantGPUs(t, slow, node, "0,1,2,3")
	must(t, cluster.Remove(t.Context(), slow))
	wantGPUs(t, submit(t, 4, lab.On(node.Name), scheduler), node, "0,1,2,3")
}

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func wantRefused(t *testing.T, pod *corev1.Pod, words string) {
	t.Helper()
	must(t, cluster.AwaitPhase(t.Context(), pod, corev1.PodFailed, corev1.PodRunning))
	if pod.Status.Phase != corev1.PodFailed || !strings.Contains(pod.Status.Message, words) {
		t.Errorf("%s is %s: %s", pod.Name, pod.Status.Phase, pod.Status.Message)
	}
}

// With the plugin paused, all pods are bound before the first is served, and none can have linked GPUs.
func TestRequireHoldsWithoutThePodResourcesAPI(t *testing.T) {
	onEachKubelet(t, "bridged-pairs", func(t *testing.T, n *node) {
		socket := n.hostPath("pod-resources/kubelet.sock")
		must(t, os.Rename(socket, socket+".away"))
		defer func() { must(t, os.Rename(socket+".away", socket)) }()
		plugin := pluginPod(t, n)
		must(t, sendSignal(t.Context(), plugin, "plugin", "STOP"))
		easy := create(t, lab.Pod("easy", 3, lab.BoundTo(n.name)))
		strict := create(t, lab.Pod("strict", 4, lab.BoundTo(n.name), lab.WithPolicy(names.Require)))
		twin := create(t, lab.Pod("twin", 4, lab.BoundTo(n.name), lab.WithPolicy(names.Require)))
		must(t, sendSignal(t.Context(), plugin, "plugin", "CONT"))

		received(t, easy, "main")
		wantRefused(t, strict, "policy is require")
		wantRefused(t, twin, "policy is require")
	})
}

// faultyAPI stands between a plugin and the API server.
type faultyAPI struct {
	kubeconfig string
	// lag is locked while the watch of the pods delivers nothing.
	lag sync.RWMutex
	// refusesLists makes each list of pods fail.
	refusesLists atomic.Bool
}

// laggingBody holds back what it has read while its lock is taken.
type laggingBody struct {
	io.ReadCloser
	lag *sync.RWMutex
}

func (b laggingBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	b.lag.RLock()
	defer b.lag.RUnlock()
	return count, err
}

// startFaultyAPI passes requests on under the account of the node's plugin.
func startFaultyAPI(t *testing.T, n *node) *faultyAPI {
	t.Helper()
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: n.name}
	account, err := cluster.Account(t.Context(), "gpu-islands-plugin", "faulty-api", bound)
	must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", account)
	must(t, err)
	target, urlErr := url.Parse(config.Host)
	transport, err := rest.TransportFor(config)
	must(t, errors.Join(urlErr, err))

	api := &faultyAPI{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	isForPods := func(r *http.Request) bool { return r.URL.Path == "/api/v1/pods" }
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = transport
	proxy.ModifyResponse = func(response *http.Response) error {
		switch request := response.Request; {
		case !isForPods(request):
		case request.URL.Query().Has("watch"):
			response.Body = laggingBody{response.Body, &api.lag}
		case api.refusesLists.Load():
			return errors.New("the test refuses the list")
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	const text = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], " +
		"clusters: [{name: c, cluster: {server: %q}}]}"
	must(t, os.WriteFile(api.kubeconfig, fmt.Appendf(nil, text, server.URL), 0o600))
	return api
}

func TestRequireHoldsWhileThePluginsWatchIsBehind(t *testing.T) {
	use(t, map[*node]string{other: ""})
	api := startFaultyAPI(t, other)
	startOwnPlugin(t, other.hostPath("device-plugins"), "bridged-pairs", "--kubeconfig="+api.kubeconfig)
	awaitPreset(t, other, "bridged-pairs")
	api.lag.Lock()
	defer api.lag.Unlock()
	bound := lab.BoundTo(other.name)
	require := lab.WithPolicy(names.Require)

	// The API server still answers, so the plugin can tell the pods apart.
	if got := run(t, lab.Pod("promised", 2, require, lab.Holding(other.name, 6, 7))); got != topology.SetOf(6, 7) {
		t.Errorf("the pod was promised GPUs 6 and 7, and got %s", got)
	}
	wantRefused(t, create(t, lab.Pod("strict", 3, bound, require)), "the pod's policy is require")
	run(t, lab.Pod("easy", 3, bound))

	// Now any pod may be require, and only one with linked GPUs starts.
	api.refusesLists.Store(true)
	wantRefused(t, create(t, lab.Pod("unknown", 3, bound, require)), "could not rule out")
	run(t, lab.Pod("linked", 2, bound, require))
}

package bench

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// echoArgument makes the test binary an extender that accepts every node, scores all alike, and binds.
const echoArgument = "echo-extender"

func (f *fleet) startEcho(b *testing.B) *lab.Daemon {
	address, err := f.FreeAddress()
	lab.Must(b, err)
	kubeconfig, err := f.Account(b.Context(), "gpu-islands-scheduler", echoArgument, nil)
	lab.Must(b, err)
	echo := *f.extender
	echo.URL, echo.MetricsURL = "http://"+address, "http://"+address
	echo.Process, err = f.Start(echoArgument, os.Args[0], echoArgument, address, kubeconfig)
	lab.Must(b, err)
	lab.Must(b, echo.AwaitReady(b.Context()))
	return &echo
}

func serveEcho(address, kubeconfig string) error {
	config, err := daemon.LoadConfig(kubeconfig)
	if err != nil {
		return err
	}
	api, err := daemon.NewClient(config)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/filter", answer(func(_ *http.Request, args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		return extenderv1.ExtenderFilterResult{NodeNames: args.NodeNames}
	}))
	mux.Handle("/prioritize", answer(func(_ *http.Request, args extenderv1.ExtenderArgs) extenderv1.HostPriorityList {
		priorities := make(extenderv1.HostPriorityList, len(*args.NodeNames))
		for i, node := range *args.NodeNames {
			priorities[i].Host = node
		}
		return priorities
	}))
	type bindResult = extenderv1.ExtenderBindingResult
	mux.Handle("/bind", answer(func(r *http.Request, args extenderv1.ExtenderBindingArgs) (result bindResult) {
		meta := metav1.ObjectMeta{Namespace: args.PodNamespace, Name: args.PodName, UID: args.PodUID}
		binding := &corev1.Binding{ObjectMeta: meta, Target: corev1.ObjectReference{Kind: "Node", Name: args.Node}}
		if err := api.SubResource("binding").Create(r.Context(), &corev1.Pod{ObjectMeta: meta}, binding); err != nil {
			result.Error = err.Error()
		}
		return result
	}))
	return http.ListenAndServe(address, mux)
}

func answer[Arguments, Result any](reply func(*http.Request, Arguments) Result) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args Arguments
		err := json.NewDecoder(r.Body).Decode(&args)
		if err == nil {
			err = json.NewEncoder(w).Encode(reply(r, args))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

package filters

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// schedulerConfig has the default plugins, and takes a kubeconfig and the extender's URL.
const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: -1}
leaderElection: {leaderElect: false}
percentageOfNodesToScore: 100
profiles:
  - plugins:
      postFilter:
        disabled: [{name: DefaultPreemption}]
extenders:
  - {urlPrefix: %q, filterVerb: filter, nodeCacheCapable: true}
`

// answer is what kube-scheduler made of one pod.
type answer struct {
	// feasible are the nodes that passed its filters.
	feasible []string
	// message is that of the pod's condition. It counts the reasons for the other nodes.
	message string
}

// askKubeScheduler returns the answer for each pod, by its name. It starts a new kube-scheduler, since only that is
// sure to have seen all objects before it tries a pod.
func askKubeScheduler(t *testing.T, cluster *lab.Cluster, pods []*corev1.Pod) map[string]answer {
	extender := &recorder{feasible: map[string][]string{}}
	server := httptest.NewServer(extender)
	defer server.Close()

	config := filepath.Join(cluster.Dir, "scheduler.yaml")
	lab.Must(t, os.WriteFile(config, fmt.Appendf(nil, schedulerConfig, cluster.Kubeconfig, server.URL), 0o600))
	program := cluster.Tool("kube-scheduler")
	scheduler, err := cluster.Start("kube-scheduler", program, "--config="+config, "--secure-port=0")
	lab.Must(t, err)
	defer scheduler.Kill()

	answers := map[string]answer{}
	for _, pod := range pods {
		lab.Must(t, scheduler.Await(t.Context(), func() error {
			var latest corev1.Pod
			err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &latest)
			if err != nil {
				return err
			}
			condition, tried := gpupod.Unschedulable(&latest)
			if !tried {
				return fmt.Errorf("%s is not marked as unschedulable: %+v", pod.Name, latest.Status.Conditions)
			}
			// The extender is called before the condition is written, and not at all if no node passed.
			answers[pod.Name] = answer{feasible: extender.nodesOf(pod), message: condition.Message}
			return nil
		}))
	}
	return answers
}

// recorder is an extender that notes the nodes of each filter call. It refuses them all, so that no pod is bound and
// each is tried on the same cluster.
type recorder struct {
	mu sync.Mutex
	// feasible holds the nodes by the pod's name.
	feasible map[string][]string
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var args extenderv1.ExtenderArgs
	err := json.NewDecoder(request.Body).Decode(&args)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	r.feasible[args.Pod.Name] = *args.NodeNames
	r.mu.Unlock()

	result := extenderv1.ExtenderFilterResult{NodeNames: &[]string{}, FailedNodes: extenderv1.FailedNodesMap{}}
	for _, node := range *args.NodeNames {
		result.FailedNodes[node] = "passed"
	}
	_ = json.NewEncoder(w).Encode(result) // kube-scheduler may have been stopped
}

func (r *recorder) nodesOf(pod *corev1.Pod) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.feasible[pod.Name]
}

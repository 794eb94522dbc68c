package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestAContainerReceivesItsNICs(t *testing.T) {
	use(t, map[*node]string{first: "hgx-h100"})
	must(t, renameio.WriteFile(first.hostPath(topologyFile), []byte(lab.Rails(0, 2)), 0o644))
	must(t, lab.Until(t.Context(), func() error {
		if got := nodeObject(t, first).Labels[names.FabricLabel]; got != "infiniband" {
			return fmt.Errorf("the node's fabric is %q", got)
		}
		return nil
	}))
	// Only the kubelet sees what comes from a ConfigMap.
	kubectl(t, "create", "configmap", "own-nics", "--from-literal=NCCL_IB_HCA=from-a-map")
	defer kubectl(t, "delete", "configmap", "own-nics")
	for _, test := range []struct {
		name, gpus, want string
		own              corev1.Container
	}{
		{"plain", "1,3", "[=mlx5_10:1,mlx5_8:1 mlx5_10:1,mlx5_8:1]", corev1.Container{}},
		{"env", "4,5", "[own ]", corev1.Container{Env: []corev1.EnvVar{
			{Name: "NCCL_IB_HCA", Value: "own"}, {Name: "NVSHMEM_HCA_PE_MAPPING", Value: "own:1:2"},
		}}},
		{"env-from", "6,7", "[from-a-map mlx5_5:1,mlx5_4:1]", corev1.Container{EnvFrom: []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: "own-nics"},
			}},
		}}},
	} {
		pod := lab.Pod(test.name, 2, lab.Plain, lab.Annotated(names.RDMAAnnotation, "infiniband"))
		main := &pod.Spec.Containers[0]
		text := `echo "[$NCCL_IB_HCA $NVSHMEM_HCA_LIST]"; env; trap exit TERM; sleep 3600 & wait`
		main.Command = []string{"sh", "-c", text}
		main.Env, main.EnvFrom = test.own.Env, test.own.EnvFrom
		gpus := run(t, pod)
		got, _, _ := strings.Cut(kubectl(t, "logs", pod.Name), "\n")
		if gpus.String() != test.gpus || got != test.want {
			t.Errorf("%s got GPUs %s and %s, want %s and %s", test.name, gpus, got, test.gpus, test.want)
		}
	}
	kubectl(t, "delete", "pods", "--all")
	applyExample(t, "multi-node.yaml")
	for _, pod := range awaitPods(t, 2, client.MatchingLabels{batchv1.JobNameLabel: "pretrain"}) {
		must(t, cluster.AwaitPhase(t.Context(), pod, corev1.PodSucceeded))
		if log := kubectl(t, "logs", pod.Name); !strings.Contains(log, "NCCL_IB_HCA==mlx5_") {
			t.Errorf("%s printed %s", pod.Name, log)
		}
	}
	islands := cluster.Command("kubectl-islands")
	out, err := lab.Output(t.Context(), islands, "doctor", "--kubeconfig", cluster.Kubeconfig)
	said := fmt.Sprint(out, err)
	if err == nil || !strings.Contains(said, "mlx5_11 is down") || strings.Contains(said, "[scheduler]") {
		t.Errorf("doctor says %s, %v", out, err)
	}
}

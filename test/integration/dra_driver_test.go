package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// draCluster is a test's own, whose API server lets a DeviceClass stand for nvidia.com/gpu.
type draCluster struct {
	*lab.Cluster
	t *testing.T
}

func startDRACluster(t *testing.T) draCluster {
	dir := filepath.Join(cluster.Dir, unique("dra"))
	must(t, os.Mkdir(dir, 0o700))
	own, err := lab.Start(t.Context(), cluster.Programs, dir, lab.Options{MoreFlags: []string{lab.DRAGates}})
	must(t, err)
	t.Cleanup(func() {
		own.Stop()
		must(t, own.Races())
	})
	return draCluster{own, t}
}

// addDriversNode adds a node of 8 GPUs in a ResourceSlice, and starts our plugin there if it has flags.
func (c draCluster) addDriversNode(labels map[string]string, pluginFlags ...string) *lab.Node {
	ctx := c.t.Context()
	kubelet, err := c.StartKubelet(ctx, unique("n"), labels)
	must(c.t, err)
	must(c.t, c.Client.Create(ctx, lab.Slice(names.DRADriver, kubelet.Name, lab.Devices(kubelet.Name, 8))))
	node := &lab.Node{Kubelet: kubelet}
	if pluginFlags != nil {
		pluginFlags = append(pluginFlags, "--topology-file=two-islands")
		node.Plugin, err = c.StartPlugin(ctx, node.Name, node.PluginDir, node.PodResourcesSocket, pluginFlags...)
		must(c.t, err)
	}
	return node
}

// wantDoctor waits until doctor says the words, and returns all that it says.
func (c draCluster) wantDoctor(kubeconfig, words string) (said string) {
	c.t.Helper()
	until(c.t, func() error {
		out, err := lab.Output(c.t.Context(), c.Command("kubectl-islands"), "doctor", "--kubeconfig", kubeconfig)
		said = strings.Join(strings.Fields(fmt.Sprint(out, " ", err)), " ") // a fault ends it with an error
		if !strings.Contains(said, words) {
			return fmt.Errorf("no %q in: %s", words, said)
		}
		return nil
	})
	return said
}

// podOf returns the pod template of the chart's Deployment or DaemonSet.
func podOf(t *testing.T, objects []*unstructured.Unstructured, kind string) corev1.PodSpec {
	t.Helper()
	i := slices.IndexFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetKind() == kind })
	var workload appsv1.DaemonSet
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &workload))
	return workload.Spec.Template.Spec
}

func TestUnderDefaultValuesPodsStillReachADRADriver(t *testing.T) {
	c := startDRACluster(t)
	ctx := t.Context()
	must(t, errors.Join(c.InstallChart(ctx), c.Client.Create(ctx, lab.GPUClass())))
	webhook, err := c.RegisterWebhook(ctx)
	must(t, err)
	ours, err := c.StartExtender(ctx, "extender", webhook, "--review-claims")
	must(t, err)
	objects, err := c.Render(ctx, "--kube-version=1.34.3")
	must(t, err)
	command := podOf(t, objects, "Deployment").Containers[1].Command
	gates := slices.DeleteFunc(command, func(word string) bool { return !strings.HasPrefix(word, "--feature-gates") })
	// The first flag undoes the lab's own, so that only the chart's count.
	gates = slices.Insert(gates, 0, "--feature-gates=DRAExtendedResource=false")
	_, err = c.StartScheduler(ctx, names.Project, ours, gates...)
	must(t, err)
	c.addDriversNode(nil)
	observed := c.addDriversNode(nil, "--publish-only")
	must(t, c.AwaitPhaseOf(ctx, observed.Name, v1alpha1.PhaseObserving))
	must(t, c.AwaitRouting(ctx, corev1.NamespaceDefault, true))

	run := func(pods ...*corev1.Pod) {
		t.Helper()
		for _, pod := range pods {
			must(t, c.Client.Create(ctx, pod))
		}
		for _, pod := range pods {
			must(t, c.AwaitRunning(ctx, pod))
			promise := pod.Annotations[names.GPUsAnnotation]
			claim := pod.Status.ExtendedResourceClaimStatus
			if pod.Spec.SchedulerName != names.Project || claim == nil || promise != "" {
				t.Errorf("%s went to %s, with the claim %v and the promise %q",
					pod.Name, pod.Spec.SchedulerName, claim, promise)
			}
		}
	}
	member := func(gang string, i int) *corev1.Pod {
		return lab.Pod(fmt.Sprint(gang, "-", i), 2, lab.Plain, lab.InGang(gang, 2))
	}
	run(lab.Pod("one", 1, lab.Plain), lab.Pod("observed", 3, lab.Plain, lab.On(observed.Name)))
	run(member("first", 0), member("first", 1))

	// Nor do they wait for a full node that our plugin serves.
	served, err := c.AddNode(ctx, unique("n"), nil, "--topology-file=two-islands")
	must(t, err)
	holder := lab.Pod("holder", 8, lab.Plain, lab.On(served.Name))
	must(t, c.Client.Create(ctx, holder))
	must(t, c.AwaitRunning(ctx, holder))
	c.addDriversNode(nil)
	run(lab.Pod("two", 2, lab.Plain))
	run(member("second", 0), member("second", 1))

	// The default scheduler, which keeps the pods with claims, cannot allocate one of their GPUs again.
	var claims resourcev1.ResourceClaimList
	must(t, c.Client.List(ctx, &claims))
	rival := &resourcev1.ResourceClaim{ObjectMeta: lab.Claim("rival", 1).ObjectMeta, Spec: claims.Items[0].Spec}
	must(t, c.Client.Create(ctx, rival))
	rival.Status.Allocation = claims.Items[0].Status.Allocation
	wantWords(t, fmt.Sprint(c.Client.Status().Update(ctx, rival)), "is allocated to another claim")
}

func TestThePluginRunsUnderTheOperatorsGPUCluster(t *testing.T) {
	c := startDRACluster(t)
	ctx := t.Context()
	// The manual's one value is all that helm is told.
	values := []string{"--dry-run=server", "--kubeconfig=" + c.Kubeconfig, "--set=gpuOperator.enabled=true"}
	render := func() corev1.PodSpec {
		t.Helper()
		objects, err := c.Render(ctx, values...)
		must(t, err)
		return podOf(t, objects, "DaemonSet")
	}
	must(t, c.SetGPUCluster(ctx))
	c.MustKubectl(t, "delete", "gpuclusters", "--all")
	if render().RuntimeClassName == nil {
		t.Error("the CRD alone passes for a GPUCluster")
	}
	must(t, c.SetGPUCluster(ctx))
	c.wantDoctor(c.Kubeconfig, "Set the chart's gpuOperator.enabled=true, gpuOperator.gpuCluster=true.")

	// The cluster has no runtime class, so the API server would refuse a pod that named one.
	pod := &corev1.Pod{Spec: render()}
	pod.Namespace = lab.Namespace
	pod.Name = "plugin"
	class := lab.Class(names.DRAClass, names.DRADriver, "gpu")
	must(t, errors.Join(c.InstallChart(ctx, values...), c.Client.Create(ctx, pod), c.Client.Create(ctx, class)))

	// In the middle of a driver upgrade, the old mark is there and the driver is not.
	host := t.TempDir()
	marks := filepath.Join(host, "run/nvidia/validations")
	libraries := filepath.Join(host, "opt/driver/usr/lib64")
	must(t, errors.Join(os.MkdirAll(marks, 0o700), os.MkdirAll(libraries, 0o700)))
	writeFile(t, filepath.Join(marks, "driver-ready"), "NVIDIA_DRIVER_ROOT=/opt/driver\n")
	mounts := strings.NewReplacer("=/host", "="+host, "=/run/", "="+host+"/run/", "$(POD_UID)", "")
	var flags []string
	for _, arg := range pod.Spec.Containers[0].Args {
		flags = append(flags, mounts.Replace(arg))
	}
	node := c.addDriversNode(map[string]string{names.EnabledLabel: "true"}, flags...)
	must(t, node.Plugin.Await(ctx, func() error {
		if !strings.Contains(node.Plugin.Log(), "/opt/driver is not filled yet") {
			return errors.New("it does not say that it waits")
		}
		return nil
	}))
	writeFile(t, filepath.Join(libraries, "libnvidia-ml.so.1"), "")
	must(t, node.Plugin.AwaitReady(ctx))
	must(t, c.AwaitPhaseOf(ctx, node.Name, v1alpha1.PhaseObserving)) // although the node is enabled

	c.MustKubectl(t, "create", "serviceaccount", "--namespace", lab.Namespace, "viewer")
	c.MustKubectl(t, "create", "clusterrolebinding", "viewer", "--clusterrole", names.ViewerRole,
		"--serviceaccount", lab.Namespace+":viewer")
	viewer, err := c.Account(ctx, "viewer", "viewer", nil)
	must(t, err)
	if said := c.wantDoctor(viewer, "Create a DeviceClass of your own"); strings.Contains(said, "[runtime]") {
		t.Errorf("doctor finds the set-up wrong: %s", said)
	}

	// The Operator's mode changes under the chart, in either direction.
	must(t, c.SetClusterPolicy(ctx, "{cdi: {enabled: true}}"))
	c.wantDoctor(viewer, "fault: the GPU Operator has both")
	c.MustKubectl(t, "delete", "gpuclusters", "--all")
	c.wantDoctor(viewer, "fault: the plugin waits for a GPUCluster")
	c.MustKubectl(t, "delete", "clusterpolicies", "--all")
	must(t, c.SetGPUCluster(ctx))
	c.MustKubectl(t, "patch", "configmap", "--namespace", lab.Namespace, names.DefaultsConfigMap,
		"--patch", `{"data": {"gpuCluster": null}}`)
	c.wantDoctor(viewer, "fault: the GPU Operator runs NVIDIA's DRA driver through a GPUCluster")
}

package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestTheAPIServerRejectsInvalidTopologies(t *testing.T) {
	for want, damage := range map[string]func(*v1alpha1.GPUTopology){
		"should have at least 1 items": func(r *v1alpha1.GPUTopology) { r.Spec.GPUs = []v1alpha1.GPU{} },
		"one link for every GPU":       func(r *v1alpha1.GPUTopology) { r.Spec.GPUs = r.Spec.GPUs[:3] },
		"link to itself must be X":     func(r *v1alpha1.GPUTopology) { r.Spec.GPUs[1].Links[1] = "SYS" },
		"links[2] in body should":      func(r *v1alpha1.GPUTopology) { r.Spec.GPUs[0].Links[2] = "QPI" },
		"Duplicate value":              func(r *v1alpha1.GPUTopology) { r.Spec.GPUs[1].UUID = r.Spec.GPUs[0].UUID },
		"uuid in body should match":    func(r *v1alpha1.GPUTopology) { r.Spec.GPUs[0].UUID = "a,b" },
		"one path for every GPU": func(r *v1alpha1.GPUTopology) {
			r.Spec.NICs = []v1alpha1.NIC{{Name: "n", Paths: []v1alpha1.Link{"PIX"}}}
		},
		`Unsupported value: "ring"`:   func(r *v1alpha1.GPUTopology) { r.Spec.Interconnect = "ring" },
		`Unsupported value: "Asleep"`: func(r *v1alpha1.GPUTopology) { r.Status.Phase = "Asleep" },
	} {
		report := handWritten(t, "invalid", "ring4")
		damage(report)
		if err := cluster.Client.Create(t.Context(), report); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestTheChartRendersTheSameTwiceAndRefusesWrongValues(t *testing.T) {
	render := func(flags ...string) (string, error) {
		args := append([]string{"template", "test", cluster.Chart()}, flags...)
		return lab.Output(t.Context(), cluster.Tool("helm"), args...)
	}
	first, err := render("--kube-version=v1.32.14-gke.1106006")
	second, _ := render("--kube-version=v1.32.14-gke.1106006")
	if must(t, err); first != second {
		t.Error("two runs differ")
	}
	wantWords(t, first, `kube-scheduler:v1.32.14"`, "replicas: 2",
		"kind: PodDisruptionBudget", "helm.sh/resource-policy: keep")
	for value, want := range map[string]string{
		"defaultPolicy=strict":                       "'auto', 'require', 'prefer'",
		"plugin.migStrategi=single":                  "migStrategi",
		"defaultMaxWait=1d":                          `defaultMaxWait: invalid duration "1d", since it is not made of`,
		"defaultMaxWait=30":                          "it has no unit",
		"defaultMaxWait=-5m":                         "it is negative",
		"defaultMaxWait=9999999h":                    "it is too long",
		"extender.serviceMaxWait=soon":               "extender.serviceMaxWait: invalid duration",
		"extender.kueueMaxWait=20":                   "extender.kueueMaxWait: invalid duration",
		"webhook.port=8888":                          "must differ",
		"extender.lossWeight=101":                    "lossWeight",
		"plugin.config.name=a,plugin.config.map.b=c": "not both",
		"plugin.deviceListStrategy=cdi":              "deviceListStrategy",
		"dra.enabled=true,mode=extender":             "dra.enabled needs mode=scheduler",
	} {
		_, err := render("--set=" + value)
		wantWords(t, strings.Replace(fmt.Sprint(err), value, "", 1), want)
	}
	profile, err := render("--show-only=templates/scheduler.yaml", "--kube-version=1.32",
		"--set=scheduler.profile.schedulerName=other,scheduler.profile.percentageOfNodesToScore=50",
		"--set=scheduler.profile.plugins.score.disabled[0].name=ImageLocality")
	must(t, err)
	wantWords(t, profile, "minCandidateNodesPercentage: 100\n          name: DefaultPreemption\n        plugins:",
		"- name: ImageLocality\n        schedulerName: gpu-islands",
		`kube-scheduler:v1.32.13"`)
}

func TestTheChartsValuesReachThePods(t *testing.T) {
	manifests, err := lab.Output(t.Context(), cluster.Tool("helm"), "template", "test", cluster.Chart(),
		"--kube-version=1.33.5-eks-113cf36",
		"--set=defaultPolicy=require,defaultMaxWait=1h,extender.lossWeight=0",
		"--set=plugin.runtimeClassName=nvidia,plugin.topologyFile=pcie,plugin.nodeSelector.pool=a",
		"--set=extender.moveAfter=off,extender.serviceMaxWait=2m",
		"--set=extender.evictFor=none,plugin.reportNUMA=false,plugin.topologyManager.policy=restricted")
	must(t, err)
	for want, count := range map[string]int{
		`"--default-policy=require"`: 2, `"--default-max-wait=1h"`: 1, `"--loss-weight=0"`: 1,
		`"--service-max-wait=2m"`: 1, `serviceMaxWait: "2m"`: 1, `"--kueue-max-wait=20m"`: 1,
		`runtimeClassName: "nvidia"`: 1,
		`"--topology-file=pcie"`:     1, `kube-scheduler:v1.33.13"`: 1, "pool: a": 1,
		`"--evict-for=none"`: 1, `"--move-after=off"`: 1, "pods/eviction": 0, `"--report-numa=false"`: 1,
		`"--topology-manager-policy=restricted"`: 1,
		`gpu-islands.io/enabled: "true"`:         1,
	} {
		if got := strings.Count(manifests, want); got != count {
			t.Errorf("%s appears %d times, want %d", want, got, count)
		}
	}
}

func TestTheChartOnlyReviewsClaimsUnlessDRAIsOn(t *testing.T) {
	render := func(version, value string) (string, error) {
		return lab.Output(t.Context(), cluster.Tool("helm"), "template", "test", cluster.Chart(),
			"--kube-version="+version, "--set=dra.enabled="+value)
	}
	off, offErr := render("1.34.3", "false")
	on, onErr := render("1.34.3", "true")
	must(t, errors.Join(offErr, onErr))
	for _, words := range []string{
		"resourceslices", "deviceclasses", "resourceClaims", "name: claims.gpu-islands.io", "--dra", "--stay-published",
	} {
		if strings.Contains(off, words) || !strings.Contains(on, words) {
			t.Errorf("%s does not follow the value", words)
		}
	}
	wantWords(t, off, "--review-claims")
	earlier, err := render("1.33.5", "false")
	must(t, err)
	if strings.Contains(earlier, "resource.k8s.io") || strings.Contains(earlier, "--review-claims") {
		t.Error("Kubernetes 1.33 has no claims to review")
	}
	if later, err := render("1.36.0", "true"); err != nil || strings.Contains(later, "DRAExtended") {
		t.Errorf("Kubernetes 1.36 needs no gate: %v", err)
	}
	_, err = render("1.33.5", "true")
	wantWords(t, fmt.Sprint(err), "needs Kubernetes 1.34")
}

// pluginPod returns the pod of the chart's DaemonSet, once the API server has accepted that.
func pluginPod(t *testing.T, values string) *corev1.Pod {
	t.Helper()
	manifests, err := lab.Output(t.Context(), cluster.Tool("helm"), "template", "test", cluster.Chart(),
		"--namespace", lab.Namespace,
		"--show-only=templates/plugin.yaml", "--values", writeFile(t, "", values))
	must(t, err)
	kubectl(t, "create", "--dry-run=server", "--filename", writeFile(t, "", manifests))
	var set appsv1.DaemonSet
	_, rest, _ := strings.Cut(manifests, "apiVersion: apps/v1")
	must(t, yaml.UnmarshalStrict([]byte(rest), &set))
	return &corev1.Pod{Spec: set.Spec.Template.Spec}
}

func TestThePluginGetsWhatItsSettingsNeedAndNoMore(t *testing.T) {
	const always = "NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_VISIBLE_DEVICES=all /sys/fs/cgroup:/host-cgroup "
	for values, want := range map[string]string{
		"": always,
		"plugin: {failOnInitError: false, deviceIDStrategy: index, " +
			"gdsEnabled: true, mofedEnabled: true, gdrcopyEnabled: true, passDeviceSpecs: true}": always +
			"FAIL_ON_INIT_ERROR=false DEVICE_ID_STRATEGY=index " +
			"GDS_ENABLED=true MOFED_ENABLED=true GDRCOPY_ENABLED=true PASS_DEVICE_SPECS=true",
		"plugin: {migStrategy: mixed, env: [{name: DP_DISABLE_HEALTHCHECKS, value: '48'}]}": always +
			"MIG_STRATEGY=mixed NVIDIA_MIG_MONITOR_DEVICES=all SYS_ADMIN DP_DISABLE_HEALTHCHECKS=48",
		"plugin: {deviceListStrategy: [envvar, cdi-cri], nvidiaDriverRoot: /d, nvidiaDevRoot: /}": always +
			"DEVICE_LIST_STRATEGY=envvar,cdi-cri NVIDIA_DRIVER_ROOT=/d NVIDIA_DEV_ROOT=/ " +
			"/var/run/cdi:/var/run/cdi /d:/driver-root",
		"plugin: {config: {default: a, map: {a: 'version: v1'}}}": always + "gpu-islands-plugin:/config",
		"plugin: {config: {map: {a: 'flags: {migStrategy: single}'}}}": always +
			"gpu-islands-plugin:/config NVIDIA_MIG_MONITOR_DEVICES=all SYS_ADMIN",
		"plugin: {migStrategy: none, config: {name: own}, privileged: true}": always +
			"MIG_STRATEGY=none own:/config /var/run/cdi:/var/run/cdi /:/driver-root privileged",
		"gpuOperator: {enabled: true}": always +
			"DEVICE_LIST_STRATEGY=cdi-annotations,cdi-cri MIG_STRATEGY=single PASS_DEVICE_SPECS=true " +
			"NVIDIA_MIG_MONITOR_DEVICES=all " +
			"NVIDIA_CDI_HOOK_PATH=/usr/local/nvidia/toolkit/nvidia-cdi-hook runtime=nvidia privileged " +
			"/var/run/cdi:/var/run/cdi /run/nvidia/driver:/driver-root /:/host " +
			"/run/nvidia/validations:/run/nvidia/validations",
		"mode: observe": "NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_VISIBLE_DEVICES=all",
		"{gpuOperator: {enabled: true, gpuCluster: true}, plugin: {config: {name: own}, migStrategy: none}}": "" +
			"NVIDIA_VISIBLE_DEVICES=void MIG_STRATEGY=none privileged own:/config /:/host " +
			"/run/nvidia/validations:/run/nvidia/validations",
	} {
		spec := pluginPod(t, values).Spec
		container := spec.Containers[0]
		var got []string
		for _, variable := range container.Env[2:] {
			got = append(got, variable.Name+"="+variable.Value)
		}
		for _, mount := range container.VolumeMounts[2:] {
			mounted := func(v corev1.Volume) bool { return v.Name == mount.Name }
			volume := spec.Volumes[slices.IndexFunc(spec.Volumes, mounted)]
			if volume.HostPath != nil {
				got = append(got, volume.HostPath.Path+":"+mount.MountPath)
			} else {
				got = append(got, volume.ConfigMap.Name+":"+mount.MountPath)
			}
		}
		if security := container.SecurityContext; security.Privileged != nil {
			got = append(got, "privileged")
		} else if len(security.Capabilities.Add) > 0 {
			got = append(got, string(security.Capabilities.Add[0]))
		}
		if spec.RuntimeClassName != nil {
			got = append(got, "runtime="+*spec.RuntimeClassName)
		}
		if diff := cmp.Diff(slices.Sorted(strings.FieldsSeq(want)), slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("%s: %s", values, diff)
		}
	}
}

func TestOnWhichNodesThePluginRuns(t *testing.T) {
	const enabled, present = names.EnabledLabel + "=true", "nvidia.com/gpu.present=true"
	const client = ",nvidia.com/gpu.deploy.client="
	const driver, validator = ",nvidia.com/gpu.deploy.dra-driver=", ",nvidia.com/gpu.deploy.dra-validator="
	const paused, gpuCluster = "paused-for-driver-upgrade", "gpuOperator: {enabled: true, gpuCluster: true}\n"
	nodes := []string{
		"a=b", present, "feature.node.kubernetes.io/pci-10de.present=true", enabled,
		enabled + client + "true", enabled + client + "paused-for-driver-upgrade",
		enabled + ",nvidia.com/gpu.deploy.operator-validator=paused-for-driver-upgrade",
		present + client + "paused-for-mig-change",
		// Under a GPUCluster: at work, switched before, without the validator, and in the steps of a driver upgrade.
		present + driver + "true" + validator + "true", enabled + driver + "true" + validator + "true",
		present + driver + "true" + validator + "false",
		present + driver + "true" + validator + paused, present + driver + paused + validator + "true",
	}
	for values, want := range map[string][]int{
		"":                             {3, 4, 5, 6, 9},
		"plugin: {publishOnly: true}":  {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12},
		"gpuOperator: {enabled: true}": {3, 4},
		"{gpuOperator: {enabled: true}, plugin: {publishOnly: true}}": {1, 2, 3, 4},

		gpuCluster: {8, 9, 10},
		gpuCluster + "plugin: {nodeSelector: {nvidia.com/gpu.deploy.client: 'true'}}": {8, 9, 10},
	} {
		affinity := nodeaffinity.GetRequiredNodeAffinity(pluginPod(t, values))
		var got []int
		for i, text := range nodes {
			set, err := labels.ConvertSelectorToLabelsMap(text)
			must(t, err)
			if matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: set}}); matches {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: on nodes %v, want %v", values, got, want)
		}
	}
}

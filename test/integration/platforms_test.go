package integration

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestTheChartSuitsEachPlatform(t *testing.T) {
	const operator, openShift = "--set=gpuOperator.enabled=true,", "--api-versions=security.openshift.io/v1"
	const scheduler = "--kube-version=1.34.3 --set=scheduler."
	// A text after "!" must be absent.
	for flags, wants := range map[string][]string{
		operator + "gpuOperator.cdi=false": {`value: "envvar"`, "!/var/run/cdi", "--wait-only"},
		operator + "gpuOperator.nri=true,plugin.podAnnotations.a=b": {
			"container.plugin: management.nvidia.com/gpu=all", "a: b", "!runtimeClassName",
		},
		operator + "gpuOperator.nri=true,gpuOperator.cdi=false":              {"needs gpuOperator.cdi"},
		operator + "gpuOperator.nri=true,plugin.deviceListStrategy=envvar":   {"only CDI gives"},
		operator + "gpuOperator.cdi=false,plugin.deviceListStrategy=cdi-cri": {"the runtime ignores CDI"},
		operator + "gpuOperator.nri=true,plugin.runtimeClassName=nvidia":     {"makes no runtime class"},
		operator + "gpuOperator.cdi=false,gpuOperator.runtimeClass=":         {"!runtimeClassName"},

		"--set=mode=observe": {
			"--publish-only=true", "nvidia.com/gpu.present", "!kind: Deployment", "!kind: MutatingWebhookConfiguration",
			"!name: gpu-islands-extender", `!priorityClassName: "system-node-critical"`, "!pods/binding",
		},

		"--kube-version=1.32.101":                                 {`kube-scheduler:v1.32.13"`, "!--feature-gates"},
		"--kube-version=1.37.1":                                   {`"--feature-gates=SchedulerAsyncPreemption=false"`},
		"--kube-version=1.39.0":                                   {`kube-scheduler:v1.39.0"`, "!--feature-gates"},
		"--kube-version=1.33.0 --set=scheduler.image.tag=v1.32.9": {"!--feature-gates"},
		"--kube-version=1.34.0 --set=scheduler.featureGates.A=true,scheduler.extraArgs={--v=4}": {
			`"--feature-gates=A=true,DRAExtendedResource=true,SchedulerAsyncPreemption=false"`, `- "--v=4"`,
		},
		"--kube-version=1.38.0 --set=scheduler.featureGates.DynamicResourceAllocation=true": {
			`"--feature-gates=SchedulerAsyncPreemption=false"`,
		},

		"--kube-version=1.34.1": {`kube-scheduler:v1.34.10"`, `lowestSchedulerVersion: "v1.34.10"`},
		"--kube-version=v1.35":  {`kube-scheduler:v1.35.7"`, "DRAExtendedResource=true"},
		"--kube-version=1.33.5": {"!DRAExtendedResource"},

		scheduler + "featureGates.DRAExtendedResource=false":       {"DRAExtendedResource=false"},
		scheduler + "featureGates.DynamicResourceAllocation=false": {"!DRAExtendedResource"},
		scheduler + "extraArgs={--emulated-version=1.33}":          {"!DRAExtendedResource"},

		operator + "gpuOperator.gpuCluster=true,gpuOperator.nri=true": {
			"- --dra", "--publish-only=true", "--stay-published", "!--wait-only", "!management.nvidia.com",
		},
		operator + "gpuOperator.gpuCluster=true,mode=extender": {"GPUCluster needs mode=scheduler"},
		"--set=gpuOperator.gpuCluster=true":                    {"!--operator-gpu-cluster", "!- --dra"},

		"--kube-version=1.34.0 --set=scheduler.featureGates.SchedulerAsyncPreemption=true": {"Preemption=true"},

		"--kube-version=1.35.1 --set=scheduler.featureGates.GenericWorkload=true": {"GenericWorkload=true"},
		"--kube-version=1.36.1 --set=scheduler.featureGates.GenericWorkload=true," +
			"scheduler.featureGates.GangScheduling=true,scheduler.featureGates.A=true": {
			`"--feature-gates=A=true,SchedulerAsyncPreemption=false"`,
		},

		openShift:                            {"securitycontextconstraints", "privileged: true", "!65532"},
		"--set=openShift=true":               {"securitycontextconstraints", "!65532"},
		openShift + " --set=openShift=false": {"!privileged", "runAsUser: 65532"},
	} {
		args := append([]string{"template", "test", cluster.Chart()}, strings.Fields(flags)...)
		out, err := lab.Output(t.Context(), cluster.Tool("helm"), args...)
		for _, want := range wants {
			text, absent := strings.CutPrefix(want, "!")
			if strings.Contains(fmt.Sprint(out, err), text) == absent || absent && err != nil {
				t.Errorf("%s: want %s: %v", flags, want, err)
			}
		}
	}
}

func TestTheInitContainerEndsOnceTheOperatorIsReady(t *testing.T) {
	dir := t.TempDir()
	waiter, err := cluster.Start(unique("init"), cluster.Command("device-plugin"), "--wait-only",
		"--operator-validations="+dir)
	must(t, err)
	must(t, waiter.Await(t.Context(), func() error {
		if !strings.Contains(waiter.Log(), "waiting for the GPU Operator") {
			return errors.New("it does not say that it waits")
		}
		return nil
	}))
	waiter.Kill()
	writeFile(t, filepath.Join(dir, "toolkit-ready"), "")
	writeFile(t, filepath.Join(dir, "driver-ready"), "")
	_, err = lab.Output(t.Context(), cluster.Command("device-plugin"), "--wait-only", "--operator-validations="+dir)
	must(t, err)
}

func TestAConfigLabelWithoutConfigsGetsAnEvent(t *testing.T) {
	node := addNode(t, "pcie")
	kubectl(t, "label", "node", node.Name, names.ConfigLabel+"=sliced")
	wantEvent(t, getNode(t, node.Name), names.ReasonConfigIgnored, "=sliced", "plugin.config")
}

func TestThePluginStopsIfTheOperatorsRuntimeWouldIgnoreIt(t *testing.T) {
	roles, err := lab.Output(t.Context(), cluster.Tool("helm"), "template", "test", cluster.Chart(), "--namespace",
		lab.Namespace, "--show-only=templates/plugin-rbac.yaml", "--set=gpuOperator.enabled=true")
	must(t, err)
	kubectl(t, "apply", "--filename", writeFile(t, "", roles))
	must(t, cluster.SetClusterPolicy(t.Context(), "{cdi: {enabled: false}, toolkit: {version: v1.17.8-ubuntu20.04}}"))
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.WithoutCancel(t.Context()), "delete", "clusterpolicy", "--all")
		must(t, err)
	})
	marks := t.TempDir()
	writeFile(t, filepath.Join(marks, "toolkit-ready"), "")
	writeFile(t, filepath.Join(marks, "driver-ready"), "")
	flags := []string{"--operator-validations=" + marks, "--device-list-strategy=cdi-annotations,cdi-cri"}

	// While another plugin serves, the settings get only a warning.
	node, stopOther := besideAnother(t, append(flags, "--publish-only=until-enabled")...)
	wantEvent(t, getNode(t, node.Name), names.ReasonConfigInvalid, "gpuOperator.cdi=false")
	stopOther()
	kubectl(t, "label", "node", node.Name, names.EnabledLabel+"=true")
	awaitExit := func(plugin *lab.Process) {
		t.Helper()
		until(t, func() error {
			if plugin.Exited() == nil {
				return errors.New("the plugin runs")
			}
			return nil
		})
	}
	awaitExit(node.Plugin.Process)
	if wantWords(t, node.Plugin.Log(), "gpuOperator.cdi=false"); strings.Contains(node.Plugin.Log(), "registered") {
		t.Error("the plugin has served")
	}

	// An upgrade of the Operator turns CDI on under a plugin that serves.
	node = addNode(t, "pcie", flags[0], "--device-list-strategy=envvar")
	must(t, cluster.SetClusterPolicy(t.Context(), "{cdi: {enabled: true}, toolkit: {version: v1.18.0}}"))
	writeFile(t, filepath.Join(marks, "toolkit-ready"), "again")
	awaitExit(node.Plugin.Process)
	const condition = `--output=jsonpath={.status.conditions[?(@.status=="Unknown")].message}`
	wantWords(t, kubectl(t, "get", "node", node.Name, condition), "gpuOperator.cdi=true")
}

func TestTheNodesConditionFollowsItsGPUs(t *testing.T) {
	matrix := writeMatrix(t, "")
	node := addNode(t, matrix, "--recovery-time=0s")
	want := func(status corev1.ConditionStatus, reason string) {
		t.Helper()
		kubectl(t, "wait", "node/"+node.Name, "--for=condition="+names.FaultyCondition+"="+string(status))
		const path = `--output=jsonpath={range .status.conditions[*]}{.type}={.reason} {end}`
		wantWords(t, kubectl(t, "get", "node", node.Name, path), names.FaultyCondition+"="+reason, "Ready=")
	}
	want(corev1.ConditionFalse, "NoFault")
	writeMatrix(t, matrix, "simulate GPU3 lost")
	want(corev1.ConditionTrue, "Lost")
	writeMatrix(t, matrix)
	want(corev1.ConditionFalse, "NoFault")

	kubectl(t, "annotate", "node", node.Name, names.ExpectedGPUsAnnotation+"=9")
	want(corev1.ConditionTrue, "Missing")
	wantEvent(t, getNode(t, node.Name), names.ReasonMissing, "has 8 GPUs, and should have 9")
	wantWords(t, islands(t, "show", node.Name), "should have 9")
}

package doctor

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpuoperator"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

const runsGPUCluster = "the GPU Operator runs NVIDIA's DRA driver through a GPUCluster"

// gpuClusterValues has the second value for Argo CD and helm template, which cannot look the GPUCluster up.
var gpuClusterValues = []string{"gpuOperator.enabled=true", "gpuOperator.gpuCluster=true"}

// checkOperatorMode finds a chart that is set for another mode than the GPU Operator is in, and reports whether it has.
// policy is nil if the cluster has no ClusterPolicy.
func (f *findings) checkOperatorMode(s site, policy *gpuoperator.Policy, chart *corev1.ConfigMap) bool {
	follows := chart.Data["gpuCluster"] == "true"
	switch {
	case s.gpuCluster && policy != nil:
		f.add(Fault, Runtime, "the GPU Operator has both a ClusterPolicy and a GPUCluster, and follows neither",
			"Delete one of them, and then upgrade the chart.")
	case s.gpuCluster && !follows:
		severity := Warning // the host may have a container toolkit of its own
		if chart.Data["gpuOperator"] == "true" {
			severity = Fault
		}
		f.add(severity, Runtime, runsGPUCluster+", and the plugin does not follow it", setValues(gpuClusterValues...))
	case follows && policy != nil:
		f.add(Fault, Runtime, "the plugin waits for a GPUCluster, and the GPU Operator has a ClusterPolicy",
			setValues(append(operatorValues(policy), "gpuOperator.gpuCluster=false")...))
	default:
		return false
	}
	return true
}

// extendedResourceRemedy says how to have a DeviceClass stand for nvidia.com/gpu.
func extendedResourceRemedy(s site) string {
	if !s.gpuCluster {
		return "Turn the feature gate " + names.ExtendedResourceGate + " on, and then upgrade the driver's chart."
	}
	return "The GPU Operator makes none. Create a DeviceClass of your own with that extendedResourceName, as in " +
		"examples/dra/device-class.yaml. Before Kubernetes 1.36, first turn the feature gate " +
		names.ExtendedResourceGate + " on."
}

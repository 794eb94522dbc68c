package names

const (
	// DRADriver is NVIDIA's for GPUs.
	DRADriver = "gpu.nvidia.com"
	// DRAClass is its DeviceClass for whole ones.
	DRAClass = DRADriver
	// RetryClass is the chart's DeviceClass. It selects nothing, and is changed to have pods with claims tried again.
	RetryClass = Project + "-retry"
	// ExtendedResourceGate lets kube-scheduler serve a request for GPUResource through a claim.
	ExtendedResourceGate = "DRAExtendedResource"
)

// TaintRuleKind is how an admin taints devices.
const TaintRuleKind = "DeviceTaintRule"

// TaintRuleVersions are those that it has had, the latest first.
var TaintRuleVersions = []string{"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"}

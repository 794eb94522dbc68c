package names

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// KueuePrefix starts the labels and annotations that Kueue puts on the pods it manages.
const KueuePrefix = "kueue.x-k8s.io/"

// Keys that Kueue writes on pods.
const (
	KueueWorkloadAnnotation  = KueuePrefix + "workload"
	KueuePodSetLabel         = KueuePrefix + "podset"
	KueueGroupKey            = KueuePrefix + "pod-group-name"
	KueueGroupSizeAnnotation = KueuePrefix + "pod-group-total-count"
)

// KueueVersion is the API version in which Kueue's objects are read.
const KueueVersion = "kueue.x-k8s.io/v1beta2"

// SetKind is the sets that pods of one size and policy accept. The zero value is none.
// The policy prefer stands for pods that take any GPUs, except on a node whose label says require.
type SetKind struct {
	Policy Policy
	GPUs   int
}

// Resource names the extended resource that counts a node's sets of the kind, such as gpu-islands.io/auto-4.
func (k SetKind) Resource() string { return fmt.Sprintf("%s%s-%d", KeyPrefix, k.Policy, k.GPUs) }

// SetKindOf returns the zero value for any other resource.
func SetKindOf(resource string) SetKind {
	name, ours := strings.CutPrefix(resource, KeyPrefix)
	if !ours {
		return SetKind{}
	}
	policy, size, _ := strings.Cut(name, "-")
	gpus, _ := strconv.Atoi(size)
	kind := SetKind{Policy(policy), gpus}
	isPolicy := slices.Contains([]Policy{Auto, Require, Prefer}, kind.Policy)
	if !isPolicy || gpus < 2 || kind.Resource() != resource {
		return SetKind{}
	}
	return kind
}

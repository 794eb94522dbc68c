package plugin

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// The variables that name NICs to NCCL and to NVSHMEM. NVSHMEM takes either a list or a mapping.
const (
	ncclNICs       = "NCCL_IB_HCA"
	nvshmemNICs    = "NVSHMEM_HCA_LIST"
	nvshmemMapping = "NVSHMEM_HCA_PE_MAPPING"
)

// columnTitle is all that a matrix without its legend has for a NIC's name.
var columnTitle = regexp.MustCompile(`^NIC\d+$`)

// rdmaOf is empty for a pod that is not known, asks for no RDMA, or has mistyped the annotation.
func rdmaOf(pod *corev1.Pod) (fabric topology.Fabric) {
	if pod != nil {
		fabric, _ = names.ParseRDMA(pod.Annotations[names.RDMAAnnotation])
	}
	return fabric
}

// nicVariables returns the NICs for the container that is being admitted, unless it names its own.
func (p *Plugin) nicVariables(a admission, gpus topology.Set) map[string]string {
	fabric := rdmaOf(a.pod)
	if fabric == "" {
		return nil
	}
	ports := p.topology().Ports(fabric)
	if len(ports) == 0 {
		p.events.Event(a.pod, corev1.EventTypeWarning, names.ReasonNoRDMA,
			fmt.Sprintf("The pod has %s=%s, but node %s has no such port up; it starts without %s", names.RDMAAnnotation, fabric, p.config.NodeName, ncclNICs))
		return nil
	}
	var entries []string
	chosen, _ := topology.Nearest(gpus, ports)
	for _, nic := range chosen {
		// A name that the container does not have would make NCCL fall back to TCP.
		if columnTitle.MatchString(nic.Name) || slices.Contains(p.inventory.Virtualised, nic.Name) {
			return nil
		}
		if entry := fmt.Sprintf("%s:%d", nic.Name, cmp.Or(nic.Port, 1)); !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	// Without the "=", NCCL takes mlx5_1 for mlx5_10 too.
	variables := map[string]string{ncclNICs: "=" + strings.Join(entries, ","), nvshmemNICs: strings.Join(entries, ",")}
	name := gpupod.Steps(a.pod)[a.held.Steps].Container
	for _, container := range slices.Concat(a.pod.Spec.InitContainers, a.pod.Spec.Containers) {
		for _, own := range container.Env {
			if container.Name == name {
				delete(variables, strings.Replace(own.Name, nvshmemMapping, nvshmemNICs, 1))
			}
		}
	}
	return variables
}

// fabricLabel is empty if no port of a known fabric is up.
func fabricLabel(t *topology.Topology) string {
	switch infiniBand, roce := len(t.Ports(topology.InfiniBand)) > 0, len(t.Ports(topology.RoCE)) > 0; {
	case infiniBand && roce:
		return "mixed"
	case infiniBand:
		return string(topology.InfiniBand)
	case roce:
		return string(topology.RoCE)
	}
	return ""
}

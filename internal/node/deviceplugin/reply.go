package deviceplugin

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/ledger"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// VisibleDevices tells the NVIDIA container runtime which devices a container gets.
	VisibleDevices = "NVIDIA_VISIBLE_DEVICES"
	// mountRoot is where that runtime looks for mounts that are named after devices.
	mountRoot = "/var/run/nvidia-container-devices"
)

// Reply returns what the container runtime needs to give these devices to a container.
func (r *Resources) Reply(devices []Device) *reply {
	s, reply := r.Settings, &reply{Envs: map[string]string{}}
	var ids []string
	for _, device := range devices {
		id := device.UUID
		if s.IDs == config.ByIndex {
			id = device.Index
		}
		ids = append(ids, id)
	}
	ids = slices.Compact(ids) // replicas of one device are neighbours

	if s.OnlyCDI() {
		// A runtime that ignores CDI would go by the image, and a CUDA image asks for all GPUs.
		reply.Envs[VisibleDevices] = "void"
	}
	if s.Uses(config.EnvVar) {
		reply.Envs[VisibleDevices] = strings.Join(ids, ",")
		if len(r.Channels) > 0 {
			reply.Envs["NVIDIA_IMEX_CHANNELS"] = strings.Join(r.Channels, ",")
		}
	}
	if s.Uses(config.VolumeMounts) {
		reply.Envs[VisibleDevices] = mountRoot
		for _, name := range slices.Concat(ids, prefixed("imex/", r.Channels)) {
			mount := &pluginapi.Mount{HostPath: "/dev/null", ContainerPath: path.Join(mountRoot, name)}
			reply.Mounts = append(reply.Mounts, mount)
		}
	}
	for _, feature := range s.Features() {
		reply.Envs["NVIDIA_"+strings.ToUpper(string(feature))] = "enabled"
	}
	if s.AnyCDI() {
		r.addCDI(reply, ids)
	}
	if s.PassDeviceSpecs && !s.OnlyCDI() {
		reply.Devices = r.deviceSpecs(devices)
	}
	return reply
}

func prefixed(prefix string, items []string) (texts []string) {
	for _, item := range items {
		texts = append(texts, prefix+item)
	}
	return texts
}

func (r *Resources) addCDI(reply *reply, ids []string) {
	const vendor = names.CDIVendor + "/"
	qualified := append(prefixed(vendor+"gpu=", ids), prefixed(vendor+"imex-channel=", r.Channels)...)
	for _, feature := range r.CDI.Features {
		qualified = append(qualified, vendor+string(feature)+"=all")
	}
	if r.Settings.Uses(config.CDIAnnotations) {
		// A container with several resources gets several replies, whose keys must differ.
		key := r.Settings.CDIAnnotationPrefix + "nvidia-device-plugin_" + uuid.NewString()
		reply.Annotations = map[string]string{key: strings.Join(qualified, ",")}
	}
	if r.Settings.Uses(config.CDICRI) {
		for _, name := range qualified {
			reply.CdiDevices = append(reply.CdiDevices, &pluginapi.CDIDevice{Name: name})
		}
	}
}

func (r *Resources) deviceSpecs(devices []Device) (specs []*pluginapi.DeviceSpec) {
	nodes := slices.Clone(r.controlNodes)
	for _, device := range devices {
		nodes = append(nodes, device.nodes...)
	}
	nodes = append(nodes, prefixed(channelPrefix, r.Channels)...)
	for i, node := range nodes {
		if node != "" && slices.Index(nodes, node) == i {
			onHost := path.Join(r.Settings.DevRoot, node)
			specs = append(specs, &pluginapi.DeviceSpec{ContainerPath: node, HostPath: onHost, Permissions: "rw"})
		}
	}
	return specs
}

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
func (s *Server) nicVariables(inv inventory.Inventory, a ledger.Admission, gpus topology.Set) map[string]string {
	fabric := rdmaOf(a.Pod)
	if fabric == "" {
		return nil
	}
	ports := inv.Topology.Ports(fabric)
	if len(ports) == 0 {
		const noPort = "The pod has %s=%s, but node %s has no such port up; it starts without %s"
		s.Events.WarnPod(a.Pod, names.ReasonNoRDMA, noPort, names.RDMAAnnotation, fabric, s.NodeName, ncclNICs)
		return nil
	}
	var entries []string
	for i, nic := range portsFor(gpus, inv.Topology.All(), ports) {
		// A name that the container does not have would make NCCL fall back to TCP.
		if columnTitle.MatchString(nic.Name) || slices.Contains(inv.Virtualised, nic.Name) {
			if i < gpus.Len() {
				return nil
			}
			continue // it is only a further port
		}
		if entry := fmt.Sprintf("%s:%d", nic.Name, cmp.Or(nic.Port, 1)); !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	// Without the "=", NCCL takes mlx5_1 for mlx5_10 too.
	variables := map[string]string{ncclNICs: "=" + strings.Join(entries, ","), nvshmemNICs: strings.Join(entries, ",")}
	name := gpupod.Steps(a.Pod)[a.Holder.Steps].Container
	for _, container := range slices.Concat(a.Pod.Spec.InitContainers, a.Pod.Spec.Containers) {
		for _, own := range container.Env {
			if container.Name == name {
				delete(variables, strings.Replace(own.Name, nvshmemMapping, nvshmemNICs, 1))
			}
		}
	}
	return variables
}

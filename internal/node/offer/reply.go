package offer

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
)

const (
	// VisibleDevices tells the NVIDIA container runtime which devices a container gets.
	VisibleDevices = "NVIDIA_VISIBLE_DEVICES"
	// mountRoot is where that runtime looks for mounts that are named after devices.
	mountRoot = "/var/run/nvidia-container-devices"
)

// Reply returns what the container runtime needs to give these devices to a container.
func (o *Offer) Reply(devices []Device) *pluginapi.ContainerAllocateResponse {
	s, reply := o.Settings, &pluginapi.ContainerAllocateResponse{Envs: map[string]string{}}
	var ids, channels []string
	for _, device := range devices {
		id := device.UUID
		if s.IDs == settings.ByIndex {
			id = device.Index
		}
		ids = append(ids, id)
	}
	ids = slices.Compact(ids) // replicas of one device are neighbours
	for _, channel := range o.Channels {
		channels = append(channels, strconv.Itoa(channel))
	}

	if s.Uses(settings.EnvVar) {
		reply.Envs[VisibleDevices] = strings.Join(ids, ",")
		if len(channels) > 0 {
			reply.Envs["NVIDIA_IMEX_CHANNELS"] = strings.Join(channels, ",")
		}
	}
	if s.Uses(settings.VolumeMounts) {
		reply.Envs[VisibleDevices] = mountRoot
		for _, name := range append(prefixed("", ids), prefixed("imex/", channels)...) {
			reply.Mounts = append(reply.Mounts, &pluginapi.Mount{HostPath: "/dev/null", ContainerPath: path.Join(mountRoot, name)})
		}
	}
	for _, feature := range s.Features() {
		reply.Envs["NVIDIA_"+strings.ToUpper(string(feature))] = "enabled"
	}
	if s.AnyCDI() {
		o.addCDI(reply, ids, channels)
	}
	if s.PassDeviceSpecs && !s.OnlyCDI() {
		reply.Devices = o.deviceSpecs(devices)
	}
	return reply
}

func prefixed(prefix string, items []string) (texts []string) {
	for _, item := range items {
		texts = append(texts, prefix+item)
	}
	return texts
}

func (o *Offer) addCDI(reply *pluginapi.ContainerAllocateResponse, ids, channels []string) {
	const vendor = names.CDIVendor + "/"
	qualified := append(prefixed(vendor+"gpu=", ids), prefixed(vendor+"imex-channel=", channels)...)
	for _, feature := range o.CDI.Features {
		qualified = append(qualified, vendor+string(feature)+"=all")
	}
	if o.Settings.Uses(settings.CDIAnnotations) {
		// A container with several resources gets several replies, whose keys must differ.
		reply.Annotations = map[string]string{o.Settings.CDIAnnotationPrefix + "nvidia-device-plugin_" + uuid.NewString(): strings.Join(qualified, ",")}
	}
	if o.Settings.Uses(settings.CDICRI) {
		for _, name := range qualified {
			reply.CdiDevices = append(reply.CdiDevices, &pluginapi.CDIDevice{Name: name})
		}
	}
}

func (o *Offer) deviceSpecs(devices []Device) (specs []*pluginapi.DeviceSpec) {
	nodes := slices.Clone(o.controlNodes)
	for _, device := range devices {
		nodes = append(nodes, device.nodes...)
	}
	for _, channel := range o.Channels {
		nodes = append(nodes, channelNode(channel))
	}
	for i, node := range nodes {
		if node != "" && slices.Index(nodes, node) == i {
			specs = append(specs, &pluginapi.DeviceSpec{ContainerPath: node, HostPath: path.Join(o.Settings.DevRoot, node), Permissions: "rw"})
		}
	}
	return specs
}

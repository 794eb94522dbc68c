package offer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
)

// controlNodes belong to the driver and not to a GPU. Each exists only if its kernel module is loaded.
var controlNodes = []string{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}

func channelNode(channel int) string {
	return "/dev/nvidia-caps-imex-channels/channel" + strconv.Itoa(channel)
}

// OnHost returns a test for device nodes. It looks under the mounted driver root, among those that the
// container runtime has given to the plugin, and where they are if the plugin runs in no container.
func OnHost(s settings.Settings) func(node string) bool {
	return func(node string) bool {
		return slices.ContainsFunc([]string{s.ContainerDriverRoot, "/", s.DevRoot}, func(root string) bool {
			_, err := os.Stat(filepath.Join(root, node))
			return err == nil
		})
	}
}

// SameHostNodes reports whether two offers found the same device nodes that belong to no GPU.
func (o *Offer) SameHostNodes(other *Offer) bool {
	return slices.Equal(o.controlNodes, other.controlNodes) && slices.Equal(o.Channels, other.Channels)
}

func (o *Offer) findNodes(exists func(string) bool) error {
	for _, node := range controlNodes {
		if exists(node) {
			o.controlNodes = append(o.controlNodes, node)
		}
	}
	for _, channel := range o.Settings.IMEXChannels {
		switch node := channelNode(channel); {
		case exists(node):
			o.Channels = append(o.Channels, channel)
		case o.Settings.IMEXRequired:
			return fmt.Errorf("IMEX channel %d is required, but there is no %s under the driver root at %s", channel, node, o.Settings.ContainerDriverRoot)
		default:
			o.Warnings = append(o.Warnings, fmt.Sprintf("ignoring IMEX channel %d, since there is no %s", channel, node))
		}
	}
	return nil
}

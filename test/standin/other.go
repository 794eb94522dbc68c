package standin

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
)

// StartOtherPlugin serves the first GPUs of a node's topology file as NVIDIA's plugin would: under their UUIDs,
// on its socket, which it takes from whoever has it. It registers once, publishes nothing, and has no preference.
func StartOtherPlugin(ctx context.Context, pluginDir, node string, gpus int) (stop func(), err error) {
	const socket = "nvidia-gpu.sock"
	if err := os.Remove(filepath.Join(pluginDir, socket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(pluginDir, socket))
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	pluginapi.RegisterDevicePluginServer(server, &otherPlugin{node: node, gpus: gpus})
	go func() { _ = server.Serve(listener) }() // it returns when stopped
	if err := (kubelet.Dir{Path: pluginDir}).HandOver(ctx, socket, names.GPUResource); err != nil {
		server.Stop()
		return nil, err
	}
	return server.Stop, nil
}

type otherPlugin struct {
	pluginapi.UnimplementedDevicePluginServer
	node string
	gpus int
}

func (*otherPlugin) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return &pluginapi.DevicePluginOptions{}, nil
}

func (p *otherPlugin) ListAndWatch(_ *pluginapi.Empty, stream pluginapi.DevicePlugin_ListAndWatchServer) error {
	list := &pluginapi.ListAndWatchResponse{}
	for i := range p.gpus {
		id := inventory.MadeUpUUID(p.node, i)
		list.Devices = append(list.Devices, &pluginapi.Device{ID: id, Health: pluginapi.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (*otherPlugin) Allocate(
	_ context.Context, request *pluginapi.AllocateRequest,
) (*pluginapi.AllocateResponse, error) {
	reply := &pluginapi.AllocateResponse{}
	for _, container := range request.GetContainerRequests() {
		visible := strings.Join(container.GetDevicesIds(), ",")
		envs := map[string]string{"NVIDIA_VISIBLE_DEVICES": visible, "SERVED_BY": "other"}
		reply.ContainerResponses = append(reply.ContainerResponses, &pluginapi.ContainerAllocateResponse{Envs: envs})
	}
	return reply, nil
}

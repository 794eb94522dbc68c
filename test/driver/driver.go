// Package driver is a small DRA driver under the name of NVIDIA's, for real kubelets. It publishes [lab.Devices], and
// gives a container one device node for each of its GPUs, through CDI.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

const cdiKind = "lab.invalid/gpu"

// DeviceDir is where a container finds a device node for each GPU, named by its UUID.
const DeviceDir = "/dev/gpus"

// Driver serves one node.
type Driver struct {
	*kubeletplugin.Helper
	node string
	gpus int
}

// Start registers with the kubelet that has this directory, and publishes so many GPUs.
func Start(
	ctx context.Context, api kubernetes.Interface, node string, gpus int, kubeletDir, cdiDir string,
) (d *Driver, err error) {
	spec := specs.Spec{Version: "0.5.0", Kind: cdiKind}
	for _, device := range lab.Devices(node, gpus) {
		path := filepath.Join(DeviceDir, *device.Attributes["uuid"].StringValue)
		edits := specs.ContainerEdits{DeviceNodes: []*specs.DeviceNode{{Path: path, HostPath: "/dev/null"}}}
		spec.Devices = append(spec.Devices, specs.Device{Name: device.Name, ContainerEdits: edits})
	}
	text, err := json.Marshal(spec)
	own := filepath.Join(kubeletDir, "dra")
	err = errors.Join(err, os.WriteFile(filepath.Join(cdiDir, "dra.json"), text, 0o600), os.MkdirAll(own, 0o750))
	if err != nil {
		return nil, err
	}
	d = &Driver{node: node, gpus: gpus}
	d.Helper, err = kubeletplugin.Start(ctx, plugin{}, kubeletplugin.KubeClient(api), kubeletplugin.NodeName(node),
		kubeletplugin.DriverName(names.DRADriver), kubeletplugin.PluginDataDirectoryPath(own),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(kubeletDir, "plugins_registry")))
	if err != nil {
		return nil, err
	}
	return d, d.Publish(ctx)
}

// Publish lists the GPUs in a new order.
func (d *Driver) Publish(ctx context.Context) error {
	pool := resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: lab.Devices(d.node, d.gpus)}}}
	return d.PublishResources(ctx, resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{d.node: pool}})
}

type plugin struct{}

func (plugin) PrepareResourceClaims(
	_ context.Context, claims []*resourcev1.ResourceClaim,
) (map[types.UID]kubeletplugin.PrepareResult, error) {
	prepared := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		var devices []kubeletplugin.Device
		for _, r := range claim.Status.Allocation.Devices.Results {
			devices = append(devices, kubeletplugin.Device{
				Requests: []string{r.Request}, PoolName: r.Pool, DeviceName: r.Device,
				CDIDeviceIDs: []string{cdiKind + "=" + r.Device},
			})
		}
		prepared[claim.UID] = kubeletplugin.PrepareResult{Devices: devices}
	}
	return prepared, nil
}

// UnprepareResourceClaims has nothing to undo, and so lets it show if a GPU is given twice.
func (plugin) UnprepareResourceClaims(
	_ context.Context, claims []kubeletplugin.NamespacedObject,
) (map[types.UID]error, error) {
	failures := map[types.UID]error{}
	for _, claim := range claims {
		failures[claim.UID] = nil
	}
	return failures, nil
}

func (plugin) HandleError(_ context.Context, err error, message string) { log.Println(message, err) }

func (plugin) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}

package nvml

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	nvlib "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
)

// readSlices lists the MIG devices of a GPU in MIG mode. minor is the number of its device node.
func (s *Source) readSlices(d *device, minor int) error {
	d.sliceHandles = map[string]nvml.Device{}
	most, ret := d.handle.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return failure("counting them", ret)
	}
	nodes := capabilityNodes(s.host.Proc)
	for index := range most {
		mig, ret := d.handle.GetMigDeviceHandleByIndex(index)
		if ret == nvml.ERROR_NOT_FOUND || ret == nvml.ERROR_INVALID_ARGUMENT {
			continue
		}
		if ret != nvml.SUCCESS {
			return failure("opening one", ret)
		}
		slice, err := s.readSlice(mig)
		if err != nil {
			return err
		}
		slice.Index = index
		instance := fmt.Sprintf("gpu%d/gi%d", minor, slice.GPUInstance)
		for _, capability := range []string{instance, fmt.Sprintf("%s/ci%d", instance, slice.ComputeInstance)} {
			if node, ok := nodes[capability+"/access"]; ok {
				slice.Nodes = append(slice.Nodes, node)
			}
		}
		d.Slices, d.sliceHandles[slice.UUID] = append(d.Slices, slice), mig
	}
	return nil
}

func (s *Source) readSlice(handle nvml.Device) (inventory.Slice, error) {
	uuid, uuidRet := handle.GetUUID()
	gpuInstance, gpuRet := handle.GetGpuInstanceId()
	computeInstance, computeRet := handle.GetComputeInstanceId()
	slice := inventory.Slice{UUID: uuid, GPUInstance: gpuInstance, ComputeInstance: computeInstance}
	mig, err := nvlib.New(s.lib).NewMigDevice(handle)
	if err := errors.Join(err, failure("reading a UUID", uuidRet),
		failure("reading a GPU instance", gpuRet), failure("reading a compute instance", computeRet)); err != nil {
		return slice, err
	}
	profile, err := mig.GetProfile()
	if err == nil {
		slice.Profile = profile.String()
	}
	return slice, err
}

// capabilityNodes reads the driver's table, whose lines are like "gpu0/gi1/ci0/access 13".
func capabilityNodes(proc fs.FS) map[string]string {
	table, _ := fs.ReadFile(proc, "driver/nvidia-caps/mig-minors") // a driver without it has no such nodes
	nodes := map[string]string{}
	for line := range strings.Lines(string(table)) {
		if capability, minor, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			nodes[capability] = "/dev/nvidia-caps/nvidia-cap" + minor
		}
	}
	return nodes
}

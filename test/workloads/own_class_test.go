package workloads

import (
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// The GPU Operator's DeviceClass does not stand for nvidia.com/gpu.
func TestAnAdminsOwnClassServesTheExtendedResource(t *testing.T) {
	s := driverSite(t, 1)
	s.kubectl("patch", "deviceclass", names.DRAClass, "--type=merge",
		"--patch", `{"spec":{"extendedResourceName":null}}`)
	s.createGlobal(s.example("dra/device-class")[0])
	s.occupy(0, []int{0})
	pod := lab.Pod("train", 4, lab.Plain)
	pod.Namespace = s.namespace
	must(t, cluster.Client.Create(t.Context(), pod))
	s.wantGPUs(pod, 4, 5, 6, 7)
	s.removeInBackground("pods", "--all")
}

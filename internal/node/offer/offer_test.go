package offer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// machine has a GPU for each argument, which lists its slices' profiles, or is "whole" or "lost".
func machine(gpus ...string) (inv inventory.Inventory) {
	spec := topology.Spec{Links: topology.Matrix(len(gpus), func(_, _ int) topology.Link { return topology.NV(1) })}
	for i, layout := range gpus {
		spec.GPUs = append(spec.GPUs, topology.GPU{UUID: fmt.Sprint("GPU-", i)})
		device := inventory.Device{Node: fmt.Sprint("/dev/nvidia", 7-i), MIG: layout != "whole"}
		for k, profile := range strings.Fields(strings.TrimPrefix(layout, "whole")) {
			device.Slices = append(device.Slices, inventory.Slice{
				UUID: fmt.Sprintf("MIG-%d%d", i, k), Index: k, Profile: profile, Nodes: []string{fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d%d", i, k)},
			})
		}
		if layout == "lost" {
			device = inventory.Device{Unreachable: true}
		}
		inv.Devices = append(inv.Devices, device)
	}
	inv.Topology, _ = topology.New(spec)
	return inv
}

func hostWith(nodes ...string) func(string) bool {
	return func(node string) bool { return slices.Contains(nodes, node) }
}

func sliced(mig settings.MIGStrategy, rename bool, resource string) settings.Settings {
	return settings.Settings{MIG: mig, TimeSlicing: settings.TimeSlicing{Rename: rename, Replicas: map[string]int{names.ResourcePrefix + resource: 2}}}
}

func TestResources(t *testing.T) {
	none, single, mixed := settings.Settings{MIG: settings.MIGNone}, settings.Settings{MIG: settings.MIGSingle}, settings.Settings{MIG: settings.MIGMixed}
	for _, test := range []struct {
		settings settings.Settings
		machine  inventory.Inventory
		want     string
	}{
		{none, machine("whole", "1g.5gb"), "whole 0,1; nvidia-gpu.sock: GPU-0 GPU-1"},
		{single, machine("whole", "whole"), "whole 0,1; nvidia-gpu.sock: GPU-0 GPU-1"},
		{single, machine("1g.5gb 1g.5gb", "lost", "1g.5gb"), "whole none; nvidia-gpu.sock: MIG-00 MIG-01 MIG-20"},
		{single, machine("1g.5gb", "whole"), "whole none; the MIG strategy single needs MIG mode on all GPUs or on none, but it is on for 0 and off for 1; use the strategy mixed"},
		{single, machine("1g.5gb", "2g.10gb"), "whole none; the MIG strategy single needs slices of one profile, but there are 1g.5gb and 2g.10gb; use the strategy mixed"},
		{mixed, machine("whole", "1g.5gb+me 2g.10gb", "whole"), "whole 0,2; nvidia-gpu.sock: GPU-0 GPU-2; nvidia-mig-1g.5gb.me.sock: MIG-10; nvidia-mig-2g.10gb.sock: MIG-11"},
		{mixed, machine("whole", ""), "whole 0; nvidia-gpu.sock: GPU-0; GPU 1 is in MIG mode and has no slices, so it is not served"},
		{sliced(settings.MIGNone, false, "gpu"), machine("whole", "whole"), "whole none; nvidia-gpu.sock: GPU-0::0 GPU-0::1 GPU-1::0 GPU-1::1"},
		{sliced(settings.MIGSingle, true, "gpu"), machine("1g.5gb"), "whole none; nvidia-gpu.shared.sock: MIG-00::0 MIG-00::1"},
		{sliced(settings.MIGMixed, true, "mig-1g.5gb"), machine("whole", "1g.5gb"), "whole 0; nvidia-gpu.sock: GPU-0; nvidia-mig-1g.5gb.shared.sock: MIG-10::0 MIG-10::1"},
		{sliced(settings.MIGMixed, false, "mig-1g.5gb"), machine("whole"), "whole 0; nvidia-gpu.sock: GPU-0; ignoring the replicas of nvidia.com/mig-1g.5gb, since the node has no such resource"},
		{settings.Settings{IMEXChannels: []int{0}}, machine("whole"), "whole 0; nvidia-gpu.sock: GPU-0; ignoring IMEX channel 0, since there is no /dev/nvidia-caps-imex-channels/channel0"},
		{settings.Settings{IMEXChannels: []int{0}, IMEXRequired: true, ContainerDriverRoot: "/r"}, machine("whole"),
			"whole none; IMEX channel 0 is required, but there is no /dev/nvidia-caps-imex-channels/channel0 under the driver root at /r"},
	} {
		o, err := New(test.settings, test.machine, hostWith())
		got := []string{"whole " + o.Whole.String()}
		for _, name := range o.Names() {
			words := []string{Socket(name) + ":"}
			for _, device := range o.Resources[name] {
				words = append(words, device.ID)
			}
			if got = append(got, strings.Join(words, " ")); !IsSocket(Socket(name)) {
				t.Errorf("%s is not recognised", Socket(name))
			}
		}
		if got = append(got, o.Warnings...); err != nil {
			got = append(got, err.Error())
		}
		if diff := cmp.Diff(test.want, strings.Join(got, "; ")); diff != "" {
			t.Error(diff)
		}
	}
	for _, socket := range []string{"kubelet.sock", "gpu", "nvidia-vgpu.sock", "rdma.sock"} {
		if IsSocket(socket) {
			t.Errorf("%s is taken for a GPU plugin's", socket)
		}
	}
}

func TestReplies(t *testing.T) {
	lists := func(strategies ...settings.ListStrategy) settings.Settings {
		return settings.Settings{MIG: settings.MIGNone, Lists: strategies, CDIAnnotationPrefix: "cdi.k8s.io/", DevRoot: "/root"}
	}
	with := func(s settings.Settings, edit func(*settings.Settings)) settings.Settings {
		edit(&s)
		return s
	}
	everything := func(s *settings.Settings) {
		s.GDS, s.MOFED, s.GDRCopy, s.PassDeviceSpecs, s.IMEXChannels = true, true, true, true, []int{0}
	}
	const features, vendor = "NVIDIA_GDRCOPY=enabled NVIDIA_GDS=enabled NVIDIA_MOFED=enabled", "k8s.device-plugin.nvidia.com/"
	const control, channel = "rw:/root/dev/nvidiactl:/dev/nvidiactl rw:/root/dev/nvidia-uvm:/dev/nvidia-uvm", "/dev/nvidia-caps-imex-channels/channel0"
	const gpu0, root = "rw:/root/dev/nvidia7:/dev/nvidia7", "/var/run/nvidia-container-devices"
	for name, test := range map[string]struct {
		settings  settings.Settings
		ids, want string
	}{
		"envvar":   {lists(settings.EnvVar), "GPU-1 GPU-0", "NVIDIA_VISIBLE_DEVICES=GPU-0,GPU-1"},
		"by index": {with(lists(settings.EnvVar), func(s *settings.Settings) { s.IDs = settings.ByIndex }), "GPU-1", "NVIDIA_VISIBLE_DEVICES=1"},
		"envvar with everything": {with(lists(settings.EnvVar), everything), "GPU-0",
			"NVIDIA_GDRCOPY=enabled NVIDIA_GDS=enabled NVIDIA_IMEX_CHANNELS=0 NVIDIA_MOFED=enabled NVIDIA_VISIBLE_DEVICES=GPU-0 " + control + " " + gpu0 + " rw:/root" + channel + ":" + channel},
		"volume-mounts": {with(lists(settings.VolumeMounts), func(s *settings.Settings) { s.IMEXChannels = []int{0} }), "GPU-0",
			"NVIDIA_VISIBLE_DEVICES=" + root + " /dev/null:" + root + "/GPU-0 /dev/null:" + root + "/imex/0"},
		"cdi-annotations": {lists(settings.CDIAnnotations), "GPU-0 GPU-1", "cdi.k8s.io/nvidia-device-plugin=" + vendor + "gpu=GPU-0," + vendor + "gpu=GPU-1"},
		"another prefix":  {with(lists(settings.CDIAnnotations), func(s *settings.Settings) { s.CDIAnnotationPrefix = "a.b/" }), "GPU-0", "a.b/nvidia-device-plugin=" + vendor + "gpu=GPU-0"},
		"cdi-cri with everything has no device specs": {with(lists(settings.CDICRI), everything), "GPU-0",
			features + " " + vendor + "gpu=GPU-0 " + vendor + "imex-channel=0 " + vendor + "gdrcopy=all " + vendor + "gds=all " + vendor + "mofed=all"},
		"strategies combine": {with(lists(settings.CDICRI, settings.VolumeMounts, settings.EnvVar), func(s *settings.Settings) { s.PassDeviceSpecs = true }), "GPU-0",
			"NVIDIA_VISIBLE_DEVICES=" + root + " /dev/null:" + root + "/GPU-0 " + vendor + "gpu=GPU-0 " + control + " " + gpu0},
		"replicas": {with(lists(settings.EnvVar), func(s *settings.Settings) { s.TimeSlicing = sliced("", false, "gpu").TimeSlicing }),
			"GPU-0::1 GPU-1::0 GPU-0::0", "NVIDIA_VISIBLE_DEVICES=GPU-0,GPU-1"},
		"slices": {with(lists(settings.EnvVar), func(s *settings.Settings) {
			s.MIG, s.IDs, s.PassDeviceSpecs = settings.MIGSingle, settings.ByIndex, true
		}), "MIG-01 MIG-00",
			"NVIDIA_VISIBLE_DEVICES=0:0,0:1 " + control + " " + gpu0 + " rw:/root/dev/nvidia-caps/nvidia-cap00:/dev/nvidia-caps/nvidia-cap00 rw:/root/dev/nvidia-caps/nvidia-cap01:/dev/nvidia-caps/nvidia-cap01"},
	} {
		o, err := New(test.settings, machine("1g.5gb 1g.5gb", "1g.5gb"), hostWith("/dev/nvidiactl", "/dev/nvidia-uvm", channel))
		devices, unknown := o.Find(names.GPUResource, strings.Fields(test.ids))
		if err != nil || len(unknown) > 0 {
			t.Fatalf("%s: %v, unknown %v", name, err, unknown)
		}
		reply := o.Reply(devices)
		var got []string
		for _, key := range slices.Sorted(maps.Keys(reply.GetEnvs())) {
			got = append(got, key+"="+reply.GetEnvs()[key])
		}
		for _, mount := range reply.GetMounts() {
			got = append(got, mount.GetHostPath()+":"+mount.GetContainerPath())
		}
		for key, value := range reply.GetAnnotations() {
			fixed, _, _ := strings.Cut(key, "_")
			if got = append(got, fixed+"="+value); o.Reply(devices).GetAnnotations()[key] != "" {
				t.Errorf("%s: two replies have the key %s", name, key)
			}
		}
		for _, device := range reply.GetCdiDevices() {
			got = append(got, device.GetName())
		}
		for _, spec := range reply.GetDevices() {
			got = append(got, spec.GetPermissions()+":"+spec.GetHostPath()+":"+spec.GetContainerPath())
		}
		if diff := cmp.Diff(strings.Fields(test.want), got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWhichReplicas(t *testing.T) {
	for _, test := range []struct {
		policy            settings.SharingPolicy
		free, given, want string
	}{
		{settings.Distributed, "0::1 1::0 1::1 2::0 2::1", "", "1::0 2::0"},
		{settings.Distributed, "0::0 0::1 1::0 1::1", "0::0", "0::0 1::0"},
		{settings.Packed, "0::0 0::1 1::1 2::0 2::1", "", "1::1 0::0"},
		{settings.Packed, "0::0 0::1 1::0 1::1", "1::1", "1::1 1::0"},
	} {
		s := sliced(settings.MIGNone, false, "gpu")
		s.SharingPolicy = test.policy
		o, _ := New(s, machine("whole", "whole", "whole"), hostWith())
		free, _ := o.Find(names.GPUResource, prefixed("GPU-", strings.Fields(test.free)))
		given, _ := o.Find(names.GPUResource, prefixed("GPU-", strings.Fields(test.given)))
		if got := o.Prefer(names.GPUResource, free, given, 2); !slices.Equal(got, prefixed("GPU-", strings.Fields(test.want))) {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestWhatClashesWithEarlierSettings(t *testing.T) {
	o, _ := New(sliced(settings.MIGMixed, true, "mig-2g.10gb"), machine("whole", "1g.5gb 2g.10gb"), hostWith())
	for held, want := range map[string]bool{
		"gpu GPU-0": false, "mig-1g.5gb MIG-10": false, "mig-2g.10gb MIG-11::7": false, "gpu GPU-9": false,
		"gpu GPU-1": true, "gpu GPU-0::0": true, "gpu MIG-10": true, "mig-2g.10gb MIG-11": true,
	} {
		resource, id, _ := strings.Cut(held, " ")
		if _, clashes := o.Clash(names.ResourcePrefix+resource, id); clashes != want {
			t.Errorf("%s: want %v", held, want)
		}
	}
	o, _ = New(settings.Settings{MIG: settings.MIGNone}, machine("1g.5gb"), hostWith())
	if uuid, clashes := o.Clash("nvidia.com/mig-1g.5gb", "MIG-00"); uuid != "GPU-0" || !clashes {
		t.Errorf("a held slice of a GPU that is served whole: %s, %v", uuid, clashes)
	}
}

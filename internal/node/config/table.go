package config

// setting is one row of the table. Every source is turned into text, so each has one parser.
type setting struct {
	// flags and env hold the main name first, and then its aliases.
	flags, env []string
	// key is the path in the config file, if the setting has one.
	key, initial, usage string
	parser
}

var table = []setting{
	{
		[]string{"mig-strategy"}, []string{"MIG_STRATEGY"}, "flags.migStrategy", "none",
		"`strategy` for MIG slices: none, single or mixed",
		word(func(s *Settings) *MIGStrategy { return &s.MIG }, MIGNone, MIGSingle, MIGMixed),
	}, {
		[]string{"fail-on-init-error"}, []string{"FAIL_ON_INIT_ERROR"}, "flags.failOnInitError", "true",
		"exit if there is no driver; with false, wait for one",
		boolean(func(s *Settings) *bool { return &s.FailOnInitError }),
	}, {
		[]string{"driver-root", "nvidia-driver-root"}, []string{"NVIDIA_DRIVER_ROOT"}, "flags.nvidiaDriverRoot", "/",
		"the host's `directory` under which the driver is installed",
		path(func(s *Settings) *string { return &s.DriverRoot }),
	}, {
		[]string{"dev-root", "nvidia-dev-root"}, []string{"NVIDIA_DEV_ROOT"}, "flags.nvidiaDevRoot", "",
		"the host's `directory` under which the driver's /dev is, if not the driver root",
		path(func(s *Settings) *string { return &s.DevRoot }),
	}, {
		[]string{"driver-root-ctr-path", "container-driver-root"}, []string{"DRIVER_ROOT_CTR_PATH", "CONTAINER_DRIVER_ROOT"}, "flags.plugin.containerDriverRoot", "/driver-root",
		"`directory` at which the plugin sees the driver root; NVML is sought there first",
		path(func(s *Settings) *string { return &s.ContainerDriverRoot }),
	}, {
		[]string{"pass-device-specs"}, []string{"PASS_DEVICE_SPECS"}, "flags.plugin.passDeviceSpecs", "false",
		"tell the kubelet which device nodes a container gets",
		boolean(func(s *Settings) *bool { return &s.PassDeviceSpecs }),
	}, {
		[]string{"device-list-strategy"}, []string{"DEVICE_LIST_STRATEGY"}, "flags.plugin.deviceListStrategy", "envvar",
		"`strategies` for passing devices to the container runtime: envvar, volume-mounts, cdi-annotations, cdi-cri",
		list(func(s *Settings) *[]ListStrategy { return &s.Lists }, oneOf(EnvVar, VolumeMounts, CDIAnnotations, CDICRI)),
	}, {
		[]string{"device-id-strategy"}, []string{"DEVICE_ID_STRATEGY"}, "flags.plugin.deviceIDStrategy", "uuid",
		"`strategy` for naming devices to the container runtime: uuid or index",
		word(func(s *Settings) *IDStrategy { return &s.IDs }, ByUUID, ByIndex),
	}, {
		[]string{"cdi-annotation-prefix"}, []string{"CDI_ANNOTATION_PREFIX"}, "flags.plugin.cdiAnnotationPrefix", "cdi.k8s.io/",
		"`prefix` of the keys of cdi-annotations",
		scalar(func(s *Settings) *string { return &s.CDIAnnotationPrefix }, asIs),
	}, {
		[]string{"nvidia-cdi-hook-path", "nvidia-ctk-path"}, []string{"NVIDIA_CDI_HOOK_PATH", "NVIDIA_CTK_PATH"}, "flags.plugin.nvidiaCTKPath", "/usr/bin/nvidia-ctk",
		"the host's `program` that CDI specs name for their hooks",
		path(func(s *Settings) *string { return &s.CDIHookPath }),
	}, {
		[]string{"cdi-feature-flags"}, []string{"CDI_FEATURE_FLAGS"}, "", "",
		"`features` of the NVIDIA Container Toolkit to turn on for CDI specs",
		list(func(s *Settings) *[]string { return &s.CDIFeatureFlags }, asIs),
	}, {
		[]string{"cdi-disable-hooks"}, []string{"CDI_DISABLE_HOOKS"}, "", "",
		"`hooks` to leave out of CDI specs",
		list(func(s *Settings) *[]string { return &s.CDIDisabledHooks }, asIs),
	}, {
		[]string{"gds-enabled"}, []string{"GDS_ENABLED"}, "flags.gdsEnabled", "false",
		"give containers GPUDirect Storage",
		boolean(func(s *Settings) *bool { return &s.GDS }),
	}, {
		[]string{"mofed-enabled"}, []string{"MOFED_ENABLED"}, "flags.mofedEnabled", "false",
		"give containers the InfiniBand devices",
		boolean(func(s *Settings) *bool { return &s.MOFED }),
	}, {
		[]string{"gdrcopy-enabled"}, []string{"GDRCOPY_ENABLED"}, "flags.gdrcopyEnabled", "false",
		"give containers GDRCopy",
		boolean(func(s *Settings) *bool { return &s.GDRCopy }),
	}, {
		[]string{"shared-devices-allocation-policy"}, []string{"SHARED_DEVICES_ALLOCATION_POLICY"}, "flags.plugin.sharedDevicesAllocationPolicy", "distributed",
		"`policy` for choosing replicas: distributed or packed",
		word(func(s *Settings) *SharingPolicy { return &s.SharingPolicy }, Distributed, Packed),
	}, {
		[]string{"imex-channel-ids"}, []string{"IMEX_CHANNEL_IDS"}, "imex.channelIDs", "",
		"IMEX `channels` to give to containers: 0, or none",
		list(func(s *Settings) *[]int { return &s.IMEXChannels }, imexChannel),
	}, {
		[]string{"imex-required"}, []string{"IMEX_REQUIRED"}, "imex.required", "false",
		"make a missing IMEX channel an error",
		boolean(func(s *Settings) *bool { return &s.IMEXRequired }),
	}, {
		[]string{"device-discovery-strategy"}, []string{"DEVICE_DISCOVERY_STRATEGY"}, "flags.deviceDiscoveryStrategy", "auto",
		"`strategy` for finding GPUs: auto or nvml; tegra is not supported",
		word(func(s *Settings) *discoveryStrategy { return &s.discovery }, "auto", "nvml", tegra),
	}, {
		[]string{"mps-root"}, []string{"MPS_ROOT"}, "flags.mpsRoot", "",
		"ignored `directory`, since MPS is not supported",
		scalar(func(s *Settings) *string { return &s.mpsRoot }, asIs),
	}, {
		[]string{"kubelet-socket"}, []string{"KUBELET_SOCKET"}, "", "",
		"the kubelet's registration `socket`, if not kubelet.sock in its plugin directory",
		scalar(func(s *Settings) *string { return &s.KubeletSocket }, asIs),
	},
}

package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// setting is one row of the table. Every source is turned into text, so each has one parser.
type setting struct {
	// flags has the main name first, and then its aliases.
	flags string
	// key is the path in the config file, if the setting has one.
	key, initial string
	parser
	usage string
}

func (s setting) flag() string { return strings.Fields(s.flags)[0] }

// variables are named after the flags. NVIDIA's plugin has none for the two roots without its own name.
func (s setting) variables() []string {
	flags := strings.TrimPrefix(strings.TrimPrefix(s.flags, "driver-root "), "dev-root ")
	return strings.Fields(strings.ToUpper(strings.ReplaceAll(flags, "-", "_")))
}

// table returns the settings, with parsers that write to s.
func table(s *Settings) []setting {
	const plugin = "flags.plugin."
	return []setting{
		{"mig-strategy", "flags.migStrategy", "none", scalar(&s.MIG, oneOf(MIGNone, MIGSingle, MIGMixed)),
			"`strategy` for MIG slices: none, single or mixed"},
		{"fail-on-init-error", "flags.failOnInitError", "true", boolean(&s.FailOnInitError),
			"exit if there is no driver; with false, wait for one"},
		{"driver-root nvidia-driver-root", "flags.nvidiaDriverRoot", "/", scalar(&s.DriverRoot, absolute),
			"the host's `directory` under which the driver is installed"},
		{"dev-root nvidia-dev-root", "flags.nvidiaDevRoot", "", scalar(&s.DevRoot, absolute),
			"the host's `directory` under which the driver's /dev is, if not the driver root"},
		{"driver-root-ctr-path container-driver-root", plugin + "containerDriverRoot", "/driver-root",
			scalar(&s.ContainerDriverRoot, absolute),
			"`directory` at which the plugin sees the driver root; NVML is sought there first"},
		{"pass-device-specs", plugin + "passDeviceSpecs", "false", boolean(&s.PassDeviceSpecs),
			"tell the kubelet which device nodes a container gets"},
		{"device-list-strategy", plugin + "deviceListStrategy", "envvar",
			list(&s.Lists, oneOf(EnvVar, VolumeMounts, CDIAnnotations, CDICRI)), "`strategies` for passing devices " +
				"to the container runtime: envvar, volume-mounts, cdi-annotations, cdi-cri"},
		{"device-id-strategy", plugin + "deviceIDStrategy", "uuid", scalar(&s.IDs, oneOf(ByUUID, ByIndex)),
			"`strategy` for naming devices to the container runtime: uuid or index"},
		{"cdi-annotation-prefix", plugin + "cdiAnnotationPrefix", "cdi.k8s.io/", scalar(&s.CDIAnnotationPrefix, asIs),
			"`prefix` of the keys of cdi-annotations"},
		{"nvidia-cdi-hook-path nvidia-ctk-path", plugin + "nvidiaCTKPath", "/usr/bin/nvidia-ctk",
			scalar(&s.CDIHookPath, absolute), "the host's `program` that CDI specs name for their hooks"},
		{"cdi-feature-flags", "", "", list(&s.CDIFeatureFlags, asIs),
			"`features` of the NVIDIA Container Toolkit to turn on for CDI specs"},
		{"cdi-disable-hooks", "", "", list(&s.CDIDisabledHooks, asIs), "`hooks` to leave out of CDI specs"},
		{"gds-enabled", "flags.gdsEnabled", "false", boolean(&s.GDS), "give containers GPUDirect Storage"},
		{"mofed-enabled", "flags.mofedEnabled", "false", boolean(&s.MOFED), "give containers the InfiniBand devices"},
		{"gdrcopy-enabled", "flags.gdrcopyEnabled", "false", boolean(&s.GDRCopy), "give containers GDRCopy"},
		{"shared-devices-allocation-policy", plugin + "sharedDevicesAllocationPolicy", "distributed",
			scalar(&s.SharingPolicy, oneOf(Distributed, Packed)),
			"`policy` for choosing replicas: distributed or packed"},
		{"imex-channel-ids", "imex.channelIDs", "", list(&s.IMEXChannels, imexChannel),
			"IMEX `channels` to give to containers: 0, or none"},
		{"imex-required", "imex.required", "false", boolean(&s.IMEXRequired), "make a missing IMEX channel an error"},
		{"device-discovery-strategy", "flags.deviceDiscoveryStrategy", "auto",
			scalar(&s.discovery, oneOf("auto", "nvml", tegra)),
			"`strategy` for finding GPUs: auto or nvml; tegra is not supported"},
		{"mps-root", "flags.mpsRoot", "", scalar(&s.mpsRoot, asIs), "ignored `directory`, since MPS is not supported"},
		{"kubelet-socket", "", "", scalar(&s.KubeletSocket, asIs),
			"the kubelet's registration `socket`, if not kubelet.sock in its plugin directory"},
	}
}

// parser stores a setting's text.
type parser struct {
	set            func(text string) error
	isBool, isList bool
}

func scalar[T ~string | bool](field *T, parse func(string) (T, error)) parser {
	return parser{set: func(text string) (err error) {
		*field, err = parse(strings.TrimSpace(text))
		return err
	}}
}

func boolean(field *bool) parser { return parser{set: scalar(field, parseBool).set, isBool: true} }

func absolute(text string) (string, error) {
	if text != "" && !filepath.IsAbs(text) {
		return "", fmt.Errorf("use an absolute path, not %.80q", text)
	}
	return text, nil
}

func list[T comparable](field *[]T, parse func(string) (T, error)) parser {
	return parser{isList: true, set: func(text string) error {
		var items []T
		for _, entry := range split(text) {
			item, err := parse(entry)
			if err != nil {
				return err
			}
			if !slices.Contains(items, item) {
				items = append(items, item)
			}
		}
		*field = items
		return nil
	}}
}

func split(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func asIs(text string) (string, error) { return text, nil }

func oneOf[T ~string](allowed ...T) func(string) (T, error) {
	return func(text string) (value T, err error) {
		if err := names.OneOf(&value, allowed...).Set(text); err != nil {
			return value, fmt.Errorf("%w, not %.80q", err, text)
		}
		return value, nil
	}
}

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("use true or false, not %.80q", text)
	}
	return value, nil
}

func imexChannel(text string) (int, error) {
	if text != "0" {
		return 0, fmt.Errorf("only channel 0 is supported, not %.80q", text)
	}
	return 0, nil
}

// xids passes over what it cannot read, as NVIDIA's plugin does.
func (s *Sources) xids(variable string) (xids XIDs, warnings []string) {
	for _, entry := range split(strings.ToLower(s.Env[variable])) {
		switch number, err := strconv.ParseUint(entry, 10, 64); {
		case entry == "all", entry == "xids":
			xids.All = true
		case err == nil:
			xids.Numbers = append(xids.Numbers, number)
		default:
			const ignoring = `%s: ignoring %.40q, which is neither an XID nor "all"`
			warnings = append(warnings, fmt.Sprintf(ignoring, variable, entry))
		}
	}
	return xids, warnings
}

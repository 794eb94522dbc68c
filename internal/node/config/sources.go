package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// ErrTegra is the answer to a request for Tegra, and to a Tegra machine.
var ErrTegra = errors.New("gpu-islands does not support Tegra; keep NVIDIA's device plugin on this node")

// Sources are where settings come from: a flag outranks a variable, which outranks the config file.
type Sources struct {
	// Env holds the environment variables.
	Env map[string]string
	// File is the config file. Dir, which outranks it, holds one for each value of the node's label, and Default names one of those.
	File, Dir, Default string

	// flags holds the text of each flag that was given, by its main name.
	flags map[string]string
}

// NewSources adds the settings' flags to a set. environ is in the form of [os.Environ].
func NewSources(flags *pflag.FlagSet, environ []string) *Sources {
	s := &Sources{Env: parseEnv(environ), flags: map[string]string{}}
	flags.StringVar(&s.File, "config-file", s.Env["CONFIG_FILE"], "YAML or JSON `file` in the format of NVIDIA's plugin; read again when it changes [$CONFIG_FILE]")
	flags.StringVar(&s.Dir, "config-dir", s.Env["CONFIG_FILE_SRCDIR"], "`directory` of config files, of which the node's label nvidia.com/device-plugin.config names one [$CONFIG_FILE_SRCDIR]")
	flags.StringVar(&s.Default, "default-config", s.Env["DEFAULT_CONFIG"], "`name` of the config file for nodes without that label [$DEFAULT_CONFIG]")
	for _, row := range table {
		for i, name := range row.flags {
			usage := fmt.Sprintf("%s [$%s]", row.usage, row.env[0])
			if i > 0 {
				usage = "the same as --" + row.flags[0]
			}
			flag := flags.VarPF(flagValue{row, s.flags}, name, "", usage)
			if row.isBool {
				flag.NoOptDefVal = "true"
			}
		}
	}
	return s
}

func parseEnv(lines []string) map[string]string {
	env := map[string]string{}
	for _, line := range lines {
		if name, value, ok := strings.Cut(line, "="); ok {
			env[name] = value
		}
	}
	return env
}

type flagValue struct {
	setting
	given map[string]string
}

func (v flagValue) String() string { return v.initial }

func (v flagValue) Type() string {
	if v.isBool {
		return "bool"
	}
	return "string"
}

func (v flagValue) Set(text string) error {
	if before, repeated := v.given[v.flags[0]]; repeated && v.isList {
		text = before + "," + text
	}
	v.given[v.flags[0]] = text
	return v.set(&Settings{}, text)
}

// Resolve returns the settings with the given config, and warnings about what it ignores.
func (s *Sources) Resolve(config Config) (settings Settings, warnings []string, err error) {
	file, err := parseFile(config.Text)
	if err != nil {
		return Settings{}, nil, fmt.Errorf("%s: %w", config.Path, err)
	}
	for _, warning := range file.warnings {
		warnings = append(warnings, config.Path+": "+warning)
	}
	settings.TimeSlicing = file.timeSlicing
	for _, row := range table {
		text, origin := s.lookUp(row, file, config.Path)
		if err := row.set(&settings, text); err != nil {
			return Settings{}, nil, fmt.Errorf("%s: %w", origin, err)
		}
		if inFile, ok := file.values[row.key]; ok && inFile != text {
			warnings = append(warnings, fmt.Sprintf("%s: ignoring %s, since %s outranks it", config.Path, row.key, origin))
		}
	}
	for variable, xids := range map[string]*XIDs{"DP_DISABLE_HEALTHCHECKS": &settings.DisabledXIDs, "DP_ENABLE_HEALTHCHECKS": &settings.EnabledXIDs} {
		var more []string
		*xids, more = parseXIDs(variable, s.Env[variable])
		warnings = append(warnings, more...)
	}
	// NVIDIA's chart and the Operator set it whether or not MPS is used.
	if settings.mpsRoot != "" {
		warnings = append(warnings, "ignoring the MPS root, since MPS is not supported")
	}
	settings.DevRoot = cmp.Or(settings.DevRoot, settings.DriverRoot)
	switch {
	case settings.discovery == tegra:
		return Settings{}, nil, ErrTegra
	case len(settings.Lists) == 0:
		return Settings{}, nil, errors.New("the device list strategy is empty: use envvar, volume-mounts, cdi-annotations or cdi-cri")
	}
	return settings, warnings, nil
}

// lookUp returns a setting's text from the highest source that has any. An empty variable is one that is not set.
func (s *Sources) lookUp(row setting, file contents, path string) (text, origin string) {
	if text, ok := s.flags[row.flags[0]]; ok && (text != "" || row.isList) {
		return text, "--" + row.flags[0]
	}
	for _, name := range row.env {
		if text := s.Env[name]; text != "" {
			return text, name
		}
	}
	if text, ok := file.values[row.key]; ok {
		return text, path + ": " + row.key
	}
	return row.initial, "the default"
}

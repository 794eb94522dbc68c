package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// maxConfigSize is the most that a ConfigMap holds.
const maxConfigSize = 1 << 20

// Config is a config file as it was read. The zero value stands for none.
type Config struct{ Path, Text string }

// ReadConfig reads the config file for a node whose config label has the given value.
func (s *Sources) ReadConfig(label string) (config Config, err error) {
	if config.Path = s.File; s.Dir != "" {
		config.Path, err = s.choose(label)
	}
	if err != nil || config.Path == "" {
		return Config{}, err
	}
	file, err := os.Open(config.Path)
	if err != nil {
		return Config{}, fmt.Errorf("reading the config file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	switch {
	case err != nil:
		return Config{}, fmt.Errorf("reading the config file: %w", err)
	case len(text) > maxConfigSize:
		return Config{}, fmt.Errorf("%s is larger than 1 MiB, so it is no config file", config.Path)
	}
	config.Text = string(text)
	return config, nil
}

// choose returns no path if nothing tells which of several files is meant. As under the GPU Operator, such a node has no config.
func (s *Sources) choose(label string) (string, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return "", fmt.Errorf("reading the config directory: %w", err)
	}
	var keys []string
	for _, entry := range entries {
		// The kubelet keeps a mounted ConfigMap's versions under names that start with two dots.
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), "..") {
			keys = append(keys, entry.Name())
		}
	}
	key := cmp.Or(label, s.Default)
	switch {
	case slices.Contains(keys, key):
	case label != "":
		return "", fmt.Errorf("the node's label %s names the config %q, but there are only %q", names.ConfigLabel, label, keys)
	case key != "":
		return "", fmt.Errorf("the default config is %q, but there are only %q", key, keys)
	case slices.Contains(keys, "default"):
		key = "default"
	case len(keys) == 1:
		key = keys[0]
	default:
		return "", nil
	}
	return filepath.Join(s.Dir, key), nil
}

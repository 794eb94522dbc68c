package config

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/gpu-islands/gpu-islands/internal/node/notify"
)

// AwaitOperator waits until the GPU Operator has marked the driver and the toolkit as ready in dir, if that is set.
func (s *Sources) AwaitOperator(ctx context.Context, dir string) error {
	for waiting := new(notify.Problem); dir != "" && ctx.Err() == nil; notify.Sleep(ctx, time.Second) {
		if err := s.takeOperatorRoots(dir); err == nil {
			break
		} else if waiting.IsNew(err) {
			slog.Info("waiting for the GPU Operator", "error", err)
		}
	}
	return ctx.Err()
}

// ToolkitReadySince returns when the GPU Operator last marked the container toolkit as ready in dir.
func ToolkitReadySince(dir string) (time.Time, error) {
	mark, err := os.Stat(filepath.Join(dir, "toolkit-ready"))
	if err != nil {
		return time.Time{}, fmt.Errorf("the GPU Operator has not validated the container toolkit: %w", err)
	}
	return mark.ModTime(), nil
}

// takeOperatorRoots takes up the variables in the driver's mark. They say where it is, and outrank the environment.
func (s *Sources) takeOperatorRoots(dir string) error {
	if _, err := ToolkitReadySince(dir); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(dir, "driver-ready"))
	if err != nil {
		return fmt.Errorf("the GPU Operator has not validated the driver: %w", err)
	}
	for name, value := range parseEnv(strings.Split(string(text), "\n")) {
		s.Env[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\"'")
	}
	return nil
}

// kernelModules turn a setting on that is not set, as the Operator's own plugin has it.
var kernelModules = map[string]string{
	"gds-enabled": "nvidia_fs", "mofed-enabled": "nvidia_fs", "gdrcopy-enabled": "gdrdrv",
}

func (s *Sources) hostHas(path string) bool {
	resolved, err := securejoin.SecureJoin(s.HostRoot, path) // an absolute link starts at the host's root
	if err == nil {
		_, err = os.Stat(resolved)
	}
	return s.HostRoot != "" && err == nil
}

// findHook passes over a program that the host lacks. The Operator installs its own only with its toolkit.
func (s *Sources) findHook(given string) (string, error) {
	paths := []string{given, "/usr/bin/nvidia-cdi-hook", "/usr/bin/nvidia-ctk"}
	if i := slices.IndexFunc(paths, s.hostHas); i >= 0 {
		if i > 0 {
			slog.Info("using another CDI hook than was named", "named", given, "used", paths[i])
		}
		return paths[i], nil
	}
	return "", fmt.Errorf("CDI needs a hook, and the host has none of %s: "+
		"set the chart's gpuOperator.toolkitInstallDir, or NVIDIA_CDI_HOOK_PATH in plugin.env",
		strings.Join(paths, ", "))
}

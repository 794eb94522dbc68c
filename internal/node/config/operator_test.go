package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatIsTakenFromTheHost(t *testing.T) {
	const operators = "/usr/local/nvidia/toolkit/nvidia-cdi-hook"
	for files, want := range map[string]string{
		operators + " /usr/bin/nvidia-ctk":            operators + " []",
		"/usr/bin/nvidia-ctk /sys/module/nvidia_fs":   "/usr/bin/nvidia-ctk [gds]",
		"/usr/bin/nvidia-cdi-hook /sys/module/gdrdrv": "/usr/bin/nvidia-cdi-hook [gdrcopy]",
		"": "gpuOperator.toolkitInstallDir",
	} {
		s := Sources{HostRoot: t.TempDir(), Env: map[string]string{
			"DEVICE_LIST_STRATEGY": "cdi-cri", "NVIDIA_CDI_HOOK_PATH": operators, "MOFED_ENABLED": "false",
		}}
		for file := range strings.FieldsSeq(files) {
			if err := os.MkdirAll(filepath.Join(s.HostRoot, file), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		settings, _, err := s.Resolve(File{})
		if got := fmt.Sprint(settings.CDIHookPath, " ", settings.Features(), err); !strings.Contains(got, want) {
			t.Errorf("with %q: got %s, want %s", files, got, want)
		}
	}
}

func TestALinkOnTheHostIsFollowedThere(t *testing.T) {
	s := Sources{HostRoot: t.TempDir()}
	moved := os.MkdirAll(filepath.Join(s.HostRoot, "data/nvidia/hook"), 0o700)
	if err := errors.Join(moved, os.Symlink("/data/nvidia", filepath.Join(s.HostRoot, "nvidia"))); err != nil {
		t.Fatal(err)
	}
	if hook, err := s.findHook("/nvidia/hook"); hook != "/nvidia/hook" {
		t.Errorf("found %q: %v", hook, err)
	}
}

// Package statefile keeps what the plugin must remember across restarts.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// Content is what a file holds. Check refuses another version of the format, or damage.
type Content interface{ Check() error }

// File is one JSON file.
type File[T Content] struct{ Path string }

// In returns a file beside the kubelet's own checkpoint, so that the two are kept and lost together.
// A starting kubelet clears the plugin directory, but leaves folders alone.
func In[T Content](pluginDir, name string) File[T] {
	return File[T]{filepath.Join(pluginDir, names.Project, name)}
}

// Read returns the content, or an error.
func (f File[T]) Read() (content T, err error) {
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return content, err
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return content, err
	}
	return content, content.Check()
}

// Load returns the zero content if the file is missing or unreadable, because the plugin must still serve.
// An unreadable file is set aside.
func (f File[T]) Load() (content T) {
	read, err := f.Read()
	if err == nil {
		return read
	}
	if !errors.Is(err, fs.ErrNotExist) {
		aside := f.Path + ".unreadable"
		slog.Error("cannot read a state file; starting without it", "file", f.Path, "keptAs", aside, "error", errors.Join(err, os.Rename(f.Path, aside)))
	}
	return content
}

// Save replaces the file atomically.
func (f File[T]) Save(content T) error {
	data, err := json.MarshalIndent(content, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(f.Path, data, 0o600, renameio.WithTempDir(filepath.Dir(f.Path)))
}

// CheckVersion is for [Content.Check].
func CheckVersion(got, want int) error {
	if got != want {
		return fmt.Errorf("the format's version is %d, and this plugin reads %d", got, want)
	}
	return nil
}

// BootID changes when the machine restarts, after which its hardware may be different. proc is the tree at /proc.
func BootID(proc fs.FS) string {
	id, _ := fs.ReadFile(proc, "sys/kernel/random/boot_id") // without it, all boots look alike
	return strings.TrimSpace(string(id))
}

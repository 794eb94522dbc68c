package config

import (
	"fmt"
	"log/slog"

	"github.com/NVIDIA/nvidia-container-toolkit/pkg/lookup"
)

// FindNVML returns the path of the driver's management library under a driver root.
func FindNVML(driverRoot string) (string, error) {
	const library = "libnvidia-ml.so.1"
	locator := lookup.NewLibraryLocator(lookup.WithRoot(driverRoot), lookup.WithLogger(ToolkitLog{}))
	found, err := locator.Locate(library)
	if err != nil {
		return "", fmt.Errorf("looking for %s: %w", library, err)
	}
	return found[0], nil
}

// ToolkitLog is the logger for the container toolkit's libraries. It keeps their account of every file that they seek
// at the debug level.
type ToolkitLog struct{}

// Errorf logs an error.
func (ToolkitLog) Errorf(format string, args ...any) { slog.Error(fmt.Sprintf(format, args...)) }

// Debugf logs at the debug level.
func (ToolkitLog) Debugf(format string, args ...any) { slog.Debug(fmt.Sprintf(format, args...)) }

// Warningf logs at the debug level.
func (l ToolkitLog) Warningf(format string, args ...any) { l.Debugf(format, args...) }

// Infof logs at the debug level.
func (l ToolkitLog) Infof(format string, args ...any) { l.Debugf(format, args...) }

// Tracef logs nothing.
func (ToolkitLog) Tracef(string, ...any) {}

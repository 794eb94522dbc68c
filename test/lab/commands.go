package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// raced reports whether this program was built with the race detector.
func raced() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Build puts the commands of the checkout Root in the folder Commands. They get the race detector if this
// program has it, and [Programs.Races] then returns what they find.
func (p Programs) Build(ctx context.Context) error {
	// Go does not link again what is up to date, so all suites build in one place, in turn, and take copies.
	kept := filepath.Join(filepath.Dir(p.Tools), fmt.Sprint("commands-race-", raced()))
	const script = `go build -C "$1" -race="$2" -ldflags="-s -w" -o "$3/" ./cmd/... && cp "$3"/* "$4"`
	if err := errors.Join(os.MkdirAll(p.Commands, 0o750), os.Setenv("GORACE", p.raceOptions())); err != nil {
		return err
	}
	return runAloud(ctx, "flock", kept+".lock", "sh", "-c", script, "sh", p.Root, fmt.Sprint(raced()), kept, p.Commands)
}

// raceOptions sends each report to a file at once, since the exit status of a process that is killed, or that is
// meant to fail, tells nothing. By default the detector would also sleep for a second at each exit.
func (p Programs) raceOptions() string {
	return `atexit_sleep_ms=0 log_path="` + p.Command("race") + `"`
}

// Races returns the race detector's reports from all runs of the commands, or nil if there are none.
func (p Programs) Races() (err error) {
	files, _ := filepath.Glob(p.Command("race.*")) // the pattern is well formed
	for _, file := range files {
		report, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr, fmt.Errorf("a command has a data race:\n%s", report))
	}
	return err
}

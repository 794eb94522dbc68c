// Package lab runs a real control plane, and the project's real commands, on one machine.
// It serves the tests and the demo. Everything listens on loopback.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Root returns the top of the checkout that the working directory is in.
func Root() (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		if _, err := os.Stat(filepath.Join(dir, "hack", "fetch-tools.sh")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("run this inside the gpu-islands checkout")
		}
		dir = filepath.Dir(dir)
	}
	return "", err
}

// Programs says where programs are.
type Programs struct {
	// Root is the checkout, Tools holds other projects' programs, and Commands this project's.
	Root, Tools, Commands string
	// Package, if set, is a packaged chart to use in place of the checkout's.
	Package string
}

// Prepare fetches the named tools, and builds the project's commands into dir.
func Prepare(ctx context.Context, dir string, tools ...string) (Programs, error) {
	root, err := Root()
	if err != nil {
		return Programs{}, err
	}
	if err := runAloud(ctx, filepath.Join(root, "hack", "fetch-tools.sh"), tools...); err != nil {
		return Programs{}, err
	}
	programs := ProgramsAt(root, dir)
	return programs, programs.Build(ctx)
}

// runAloud is for a step that may take long, and says why.
func runAloud(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}

// ProgramsAt is for programs that [Prepare] has made ready before.
func ProgramsAt(root, commands string) Programs {
	return Programs{Root: root, Tools: filepath.Join(root, ".tools", "bin"), Commands: commands}
}

// Tool returns the path of another project's program.
func (p Programs) Tool(name string) string { return filepath.Join(p.Tools, name) }

// Command returns the path of one of this project's programs.
func (p Programs) Command(name string) string { return filepath.Join(p.Commands, name) }

// Chart returns the path of the Helm chart.
func (p Programs) Chart() string {
	return cmp.Or(p.Package, filepath.Join(p.Root, "charts", "gpu-islands"))
}

// Output runs a program to its end and returns what it printed.
func Output(ctx context.Context, program string, args ...string) (string, error) {
	return OutputWithin(ctx, 3*time.Minute, program, args...)
}

// BuildTimeout is enough for a build with an empty cache on a small machine.
const BuildTimeout = 9 * time.Minute

// OutputWithin is [Output] with another time limit.
func OutputWithin(ctx context.Context, limit time.Duration, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, stderr.String())
		return string(out), err
	}
	return string(out), nil
}

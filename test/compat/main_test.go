// Package compat checks that what each release offered is still there, and that what it stored still opens.
//
// A test lists facts, one to a line, about the commands, the chart or the Go API. A release's folder in testdata
// holds the same test's list for that release. Each line of it must still hold; new lines are welcome.
package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

var (
	// programs are this checkout's or, while recording, the release's. checkout's are always this checkout's.
	programs, checkout lab.Programs
	releases           []release
	// recordFrom is the checkout of a release whose samples are to be written.
	recordFrom = os.Getenv("RECORD_RELEASE")
)

var must = lab.Must

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "gpu-islands-compat-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if checkout, err = lab.Prepare(ctx, dir, lab.Tools...); err != nil {
		return err
	}
	programs = checkout
	if recordFrom != "" {
		err = prepareRecording(ctx)
	} else {
		releases, err = releasesWith("api.txt")
	}
	if err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return programs.Races()
}

// releasesWith returns those that have a sample of this name.
func releasesWith(sample string) (found []release, _ error) {
	files, _ := filepath.Glob(release("*").path(sample)) // the pattern is well formed
	for _, file := range files {
		found = append(found, release(filepath.Base(filepath.Dir(file))))
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no release in testdata has %s", sample)
	}
	return found, nil
}

func prepareRecording(ctx context.Context) error {
	commit, err := lab.Output(ctx, "git", "-C", recordFrom, "rev-parse", "--short=7", "HEAD")
	if err != nil {
		return err
	}
	releases = []release{release(strings.TrimSpace(commit))}
	programs.Root = recordFrom
	programs.Commands = checkout.Command("release")
	return errors.Join(os.MkdirAll(releases[0].path(""), 0o750), programs.Build(ctx))
}

// release is the commit that names a folder of samples.
type release string

func (r release) path(name string) string { return filepath.Join("testdata", string(r), name) }

// sample returns one of the release's files. While recording, it first stores present as that file.
func (r release) sample(t *testing.T, name, present string) string {
	t.Helper()
	if recordFrom != "" {
		must(t, os.WriteFile(r.path(name), []byte(present), 0o644))
	}
	return read(t, r.path(name))
}

// lost returns the lines of the release's list that are not among the facts.
func (r release) lost(t *testing.T, list string, facts []string) error {
	t.Helper()
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	var missing []string
	for line := range strings.Lines(r.sample(t, list, strings.Join(facts, "\n")+"\n")) {
		if _, found := slices.BinarySearch(facts, strings.TrimSuffix(line, "\n")); !found {
			missing = append(missing, line)
		}
	}
	if len(facts) == 0 || len(missing) > 0 {
		return fmt.Errorf("of %s, this no longer holds:\n%s", r.path(list), strings.Join(missing, ""))
	}
	return nil
}

// wantKept checks the facts against every release's list.
func wantKept(t *testing.T, list string, facts []string) {
	t.Helper()
	for _, r := range releases {
		if err := r.lost(t, list, facts); err != nil {
			t.Error(err)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := lab.OutputWithin(t.Context(), lab.BuildTimeout, program, args...)
	must(t, err)
	return out
}

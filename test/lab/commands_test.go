package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheRaceOfAKilledCommandIsReported(t *testing.T) {
	if !raced() {
		t.Skip("commands get the race detector only under go test -race")
	}
	t.Setenv("GORACE", "") // Build sets it
	checkout := t.TempDir()
	Must(t, os.CopyFS(filepath.Join(checkout, "cmd"), os.DirFS("testdata")))
	Must(t, os.WriteFile(filepath.Join(checkout, "go.mod"), []byte("module racy\n\ngo 1.26\n"), 0o600))
	Must(t, os.Mkdir(filepath.Join(checkout, ".tools"), 0o750))
	c := &Cluster{Programs: ProgramsAt(checkout, filepath.Join(checkout, "with space")), Dir: checkout}
	Must(t, c.Build(t.Context()))
	Must(t, c.Races())

	process, err := c.Start("racy", c.Command("racy"))
	Must(t, err)
	Must(t, process.Await(t.Context(), func() error {
		if !strings.Contains(process.Log(), "counted") {
			return errors.New("it has not counted")
		}
		return nil
	}))
	c.Stop()
	if got := fmt.Sprint(c.Races()); !strings.Contains(got, "DATA RACE") {
		t.Errorf("the races are %s", got)
	}
}

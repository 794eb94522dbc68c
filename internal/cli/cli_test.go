package cli

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpu-islands/gpu-islands/test/transcript"
)

func TestMain(m *testing.M) {
	program := func() {
		os.Exit(Main(os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
	}
	testscript.Main(m, map[string]func(){"kubectl-islands": program, completerName: program})
}

// TestTranscripts covers what needs no cluster. The rest is in test/cli.
func TestTranscripts(t *testing.T) { testscript.Run(t, transcript.Params("testdata")) }

func TestEveryCommandHasExamples(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		named := strings.Contains(cmd.Example, "islands "+cmd.Name()) ||
			strings.Contains(cmd.Example, strings.Replace(cmd.CommandPath(), " ", "-", 1))
		if !named && cmd.HasParent() || cmd.Example == "" {
			t.Errorf("%s has the examples %q", cmd.CommandPath(), cmd.Example)
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(new(app).root())
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAFailedWriteIsAnError(t *testing.T) {
	var diagnostics strings.Builder
	streams := genericiooptions.IOStreams{Out: fullDisk{}, ErrOut: &diagnostics}
	status := Main([]string{"kubectl-islands", "show", "-f", "pcie", "-o", "svg"}, streams)
	if status != 1 || diagnostics.String() != "error: no space left\n" {
		t.Errorf("status %d: %s", status, &diagnostics)
	}
}

package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func onTerminal(t *testing.T) string {
	t.Helper()
	screen, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	streams := genericiooptions.IOStreams{Out: device, ErrOut: device}
	status := Main([]string{"kubectl-islands", "pick", "-f", "pcie", "--gpus", "2"}, streams)
	if err := device.Close(); err != nil || status != 0 {
		t.Fatalf("status %d, %v", status, err)
	}
	shown, _ := io.ReadAll(screen) // a terminal ends with an error
	return string(shown)
}

// The transcripts show that a pipe gets none.
func TestColourOnATerminal(t *testing.T) {
	for _, test := range []struct {
		noColor, term string
		want          bool
	}{{"", "xterm", true}, {"1", "xterm", false}, {"", "dumb", false}} {
		t.Setenv("NO_COLOR", test.noColor)
		t.Setenv("TERM", test.term)
		if shown := onTerminal(t); !strings.Contains(shown, "split") || strings.Contains(shown, "\x1b[") != test.want {
			t.Errorf("%+v: %q", test, shown)
		}
	}
}

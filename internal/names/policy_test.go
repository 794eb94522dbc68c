package names_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

func TestParseMaxWait(t *testing.T) {
	for text, want := range map[string]names.MaxWait{
		"": {}, "0s": {IsSet: true}, "1h30m": {Limit: 90 * time.Minute, IsSet: true},
	} {
		if got, err := names.ParseMaxWait(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"10", "-5m", "1d"} {
		if _, err := names.ParseMaxWait(text); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: error = %v, want one that names it", text, err)
		}
	}
}

func TestAMistypedPolicyIsQuotedAndShortened(t *testing.T) {
	_, err := names.ParsePolicy("\x1b[2J" + strings.Repeat("x", 1000))
	text := fmt.Sprint(err)
	if strings.Contains(text, "\x1b") || len(text) > 120 || !strings.Contains(text, "auto, require or prefer") {
		t.Errorf("error = %q", err)
	}
}

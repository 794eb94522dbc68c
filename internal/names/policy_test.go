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
	for text, cause := range map[string]string{
		"10": "has no unit", "-5m": "is negative", "9999999h": "is over 290 years",
		"1d": "is not made of numbers with the units", "1h 30m": "is not made of numbers with the units",
	} {
		_, err := names.ParseMaxWait(text)
		if want := fmt.Sprintf("%q, since it %s", text, cause); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error is %v, want one with %s", err, want)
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

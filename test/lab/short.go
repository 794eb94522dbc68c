package lab

import "testing"

// SkipIfShort leaves a test to the full run.
func SkipIfShort(t *testing.T, why string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("runs with FULL=1: %s", why)
	}
}

package lab

import "testing"

// Must ends a test or a benchmark at an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// MustKubectl runs kubectl as the admin, and ends the test if it fails.
func (c *Cluster) MustKubectl(tb testing.TB, args ...string) string {
	tb.Helper()
	out, err := c.Kubectl(tb.Context(), args...)
	Must(tb, err)
	return out
}

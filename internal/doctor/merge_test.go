package doctor

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhichFilesAreOneMachine(t *testing.T) {
	const lost = "Failed to initialize NVML: Unknown Error\n"
	board, down := matrix(8, everywhere("NV18")), "CA 'mlx5_0'\nState: Down\n"
	on := func(host string, rate float64) string {
		return strings.ReplaceAll(collective(1, 8, rate), "host-0", host)
	}
	pairs := func(gpus int) string { return pairTest(gpus, everywhere("370.0")) }
	// Each result has the machines with their files, and then the findings with theirs.
	for name, test := range map[string]struct {
		files []string
		want  string
	}{
		"links and ports":   {[]string{down, board, links(h100, up(8)...)}, "b[a b c] | b[a]"},
		"only an error":     {[]string{board, lost, ports(400)}, "a[a c] b[] | b[]"},
		"an error and more": {[]string{board, lost + ports(400)}, "a[a b] | a[b]"},
		"one host":          {[]string{board + on("x", 470), on("x", 90)}, "a[a b] | a[b]"},
		"a lone run":        {[]string{board, on("x", 90)}, "a[a b] | a[b]"},
		"other hosts":       {[]string{board + on("x", 470), on("y", 90), on("z", 80)}, "a[] b[] c[] | b[] c[]"},
		"either host":       {[]string{board, on("y", 470), on("z", 80)}, "a[] b[] c[] | c[]"},
		"one of two hosts":  {[]string{board + on("host-1", 470), collective(2, 8, 300)}, "a[a b] |"},
		"tables at a line":  {[]string{matrix(4, everywhere("NV18")), pairs(4), pairs(8)}, "a[a b c] |"},
		"one subject twice": {
			[]string{board + memoryTest(400) + memoryTest(400), memoryTest(90), memoryTest(80)}, "a[a b c] | a[b] a[c]",
		},
	} {
		report, got := survey(t, test.files...), ""
		for _, in := range report.Inputs {
			got += fmt.Sprintf("%s%s ", in.Node, in.Files)
		}
		got += "|"
		for _, f := range report.Findings {
			got += fmt.Sprintf(" %s%s", f.Node, f.Files)
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

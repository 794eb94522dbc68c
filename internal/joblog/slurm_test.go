package joblog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var accounting = [][]string{
	{"JobID", "JobName", "Submit", "Start", "End", "Elapsed", "ElapsedRaw", "AllocTRES", "ReqTRES", "AllocGRES"},
	{"8", `"wide`, "1970-01-01T00:00:10", "1970-01-01T00:01:00", "1970-01-02T01:01:00", "1-01:00:00", "90000",
		"cpu=8,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,node=1", "cpu=8,gres/gpu=4", "gpu:4"},
	{"8.batch", "batch", "1970-01-01T00:01:00", "1970-01-01T00:01:00", "1970-01-02T01:01:00", "1-01:00:00", "90000",
		"cpu=8,gres/gpu=4", "", "gpu:4"},
	{"9", "unpack", "1970-01-01T00:00:20", "1970-01-01T00:01:00", "1970-01-01T00:02:00", "00:01:00", "60",
		"cpu=1,gres/gpuutil=0", "cpu=1", ""},
	{"10_[1-4]", "scan", "1970-01-01T00:00:30", "None", "1970-01-01T00:09:00", "00:00:00", "0", "", "gres/gpu=1", ""},
	{"11+0", "total", "1970-01-01T00:00:40", "1970-01-01T00:01:00", "1970-01-01T00:03:00", "00:02:00", "120",
		"gres/gpu:a100=1,gres/gpu:l40s=2", "gres/gpu=3", "gpu:a100:1,gpu:l40s:2"},
}

// sacct prints the named columns, each through the format.
func sacct(format, lineEnd string, names ...string) string {
	var text strings.Builder
	for _, row := range accounting {
		var line []byte
		for _, name := range names {
			line = fmt.Appendf(line, format, row[slices.Index(accounting[0], name)])
		}
		text.WriteString(string(line[:len(line)-1]) + lineEnd)
	}
	return text.String()
}

func aligned(width int, names ...string) string {
	header, rows, _ := strings.Cut(sacct(fmt.Sprintf("%%%ds ", width), " \n", names...), "\n")
	return header + "\n" + strings.Repeat(strings.Repeat("-", width)+" ", len(names)) + "\n" + rows
}

func TestSacctWithAnyColumns(t *testing.T) {
	want := []Job{{10 * time.Second, 25 * time.Hour, 4}, {40 * time.Second, 2 * time.Minute, 3}}
	for name, text := range map[string]string{
		"-P":          sacct("%s|", "\n", accounting[0]...),
		"-p":          sacct("%s|", "|\n", "AllocTRES", "Elapsed", "JobName", "Submit", "JobID"),
		"no Elapsed":  sacct("%s|", "\n", "JobID", "Submit", "Start", "End", "AllocTRES"),
		"raw seconds": sacct("%s;", "\n", "JobID", "Submit", "ElapsedRaw", "AllocTRES"),
		"requests":    sacct("%s|", "\n", "JobID", "Submit", "Elapsed", "ReqTRES"),
		"old Slurm":   sacct("%s|", "\n", "JobID", "Submit", "Start", "Elapsed", "AllocGRES"),
		"aligned":     "$ sacct -a\n" + aligned(60, "JobID", "JobName", "Submit", "Elapsed", "AllocTRES"),
	} {
		log, err := parse(text)
		warnings := "leaving out the steps of jobs: 1 of 5; leaving out the jobs without GPUs: 1 of 4; " +
			"leaving out the jobs that never started: 1 of 4"
		if err != nil || !slices.Equal(log.Jobs, want) || strings.Join(log.Warnings, "; ") != warnings {
			t.Errorf("%s: got %+v, %v", name, log, err)
		}
	}
}

func TestSacctThatLeavesDoubt(t *testing.T) {
	const header = "JobID|JobName|Submit|Elapsed|AllocTRES|\n"
	for text, want := range map[string]string{
		sacct("%s|", "\n", "Submit", "Elapsed", "AllocTRES"): "each step counts as a job",
		sacct("%s|", "\n", "JobID", "Elapsed", "AllocTRES"):  "the header lacks the time of submission",
		header + "1|a|5|9|billing=3+|\n":                     `AllocTRES is "billing=3+": sacct has cut it short`,
		header + "123456789+|a|5|9|gres/gpu=1|\n":            `JobID is "123456789+": sacct has cut it short`,
		header + "1|a|7|5|9|gres/gpu=1|\n":                   "line 2: the row has 7 cells and the header 5",
		header + "1|a|5|9":                                   "line 2: the row ends before AllocTRES",
		header + "1|a|5|9|gres/gpu=999999|\n":                "use a whole number from 0 to",
	} {
		if log, err := parse(text); !strings.Contains(fmt.Sprint(log.Warnings, err), want) {
			t.Errorf("%q: got %+v, %v; want %q", text, log, err, want)
		}
	}
}

// Package joblog reads job logs, and makes them up. It does no I/O.
package joblog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Job is one entry of a log.
type Job struct {
	Submitted, Duration time.Duration
	GPUs                int
}

// Log is the jobs of a file.
type Log struct {
	Jobs []Job
	// Warnings tell of what is not among the jobs.
	Warnings []string
}

// formats are tried in order. Each has a pattern that its text shows.
var formats = []struct {
	sign *regexp.Regexp
	read func(text string, columns Columns, into *tally) error
}{
	{regexp.MustCompile(`\A\s*\{\s*"`), readPods},
	{regexp.MustCompile(`\A\s*\[\s*[{\]]`), readPhilly},
	{alignedHeader, readAligned},
	{regexp.MustCompile(``), readTable},
}

// Parse reads a log in any of the formats. The columns are those that the user has named, if any.
func Parse(data []byte, columns Columns) (Log, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return Log{}, err
	}
	text, t := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "").Replace(string(data)), &tally{}
	for _, format := range formats {
		if format.sign.MatchString(text[:min(len(text), signLength)]) {
			err = format.read(text, columns, t)
			break
		}
	}
	if err != nil {
		return Log{}, err
	}
	return t.log()
}

const (
	// signLength is how much of a text is searched for a format's sign.
	signLength = 1 << 16
	// maxErrors is how many bad entries an error names.
	maxErrors = 10
)

// omission is a reason why an entry is no job. Readers return it as an error.
type omission string

func (o omission) Error() string { return string(o) }

const (
	errStep         omission = "steps of jobs"
	errNoGPUs       omission = "jobs without GPUs"
	errNeverStarted omission = "jobs that never started"
	errNoEnd        omission = "jobs that have no end"
)

var omissions = [...]omission{errStep, errNoGPUs, errNeverStarted, errNoEnd}

// tally gathers what became of a log's entries.
type tally struct {
	Log
	entries int
	leftOut [len(omissions)]int
	bad     []string
}

func (t *tally) warnf(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}

// add takes a reader's result for one entry. A kind and a number, such as line 5, say where that is.
func (t *tally) add(kind string, number int, job Job, err error) {
	if t.entries++; err == nil && job.GPUs == 0 {
		err = errNoGPUs
	}
	switch reason, omitted := errors.AsType[omission](err); {
	case omitted:
		t.leftOut[slices.Index(omissions[:], reason)]++
	case err == nil:
		t.Jobs = append(t.Jobs, job)
	case len(t.bad) < maxErrors:
		t.bad = append(t.bad, fmt.Sprintf("%s %d: %v", kind, number, err))
	}
}

func (t *tally) log() (Log, error) {
	if len(t.bad) > 0 {
		return Log{}, errors.New(strings.Join(t.bad, "; "))
	}
	for i, count := range t.leftOut {
		if count > 0 {
			t.warnf("leaving out the %s: %d of %d", omissions[i], count, t.entries)
		}
		if omissions[i] == errStep {
			t.entries -= count
		}
	}
	if len(t.Jobs) == 0 {
		return Log{}, errors.New(strings.Join(append([]string{"no job in it has run on a GPU"}, t.Warnings...), "; "))
	}
	return t.Log, nil
}

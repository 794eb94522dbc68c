// Package joblog reads job logs, and makes them up.
package joblog

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Job is one entry of a log.
type Job struct {
	Submitted, Duration time.Duration
	// GPUs counts all of the job's. Parts is the number of nodes or pods that share them, or 0 if the log does not say.
	GPUs, Parts int
	// Service is true if it is not expected to end. Its Duration reaches to the end of the log.
	Service bool
}

// Log is the jobs of a file.
type Log struct {
	Jobs []Job
	// Warnings tell of what is not among the jobs, and of what was assumed.
	Warnings []string
}

const (
	// MaxBytes is the size of the largest log.
	MaxBytes = 2 << 30
	// blockSize is how much is read at a time. The first block has to show the format.
	blockSize = 1 << 20
)

// ErrTooLarge refuses a log of more than [MaxBytes].
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d GiB; pass a shorter period, or fewer columns",
	MaxBytes>>30)

var (
	podListSign = regexp.MustCompile(`\A\s*\{\s*"`)
	phillySign  = regexp.MustCompile(`\A\s*\[\s*[{\]]`)
	// codeFence is a line that opens or closes a block of Markdown.
	codeFence = regexp.MustCompile("(?m)^ *(```|~~~)[`~\\w ]*$")
)

// Read reads a log in any of the formats. The columns are those that the user has named, if any.
func Read(in io.Reader, columns Columns) (Log, error) { return read(in, columns, MaxBytes) }

func read(in io.Reader, columns Columns, limit int64) (Log, error) {
	in = transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	head, err := readBlock(in)
	if err != nil {
		return Log{}, err
	}
	readFormat, err := formatOf(plainText(head), columns)
	if err != nil {
		return Log{}, err
	}
	blocks := []string{head}
	for size := int64(len(head)); len(blocks[len(blocks)-1]) == blockSize; {
		block, err := readBlock(in)
		if err != nil {
			return Log{}, err
		}
		size += int64(len(block))
		if size > limit {
			return Log{}, ErrTooLarge
		}
		blocks = append(blocks, block)
	}
	t := &tally{}
	if err := readFormat(plainText(strings.Join(blocks, "")), t); err != nil {
		return Log{}, err
	}
	return t.log()
}

// readBlock returns the next [blockSize] bytes, or all that are left.
func readBlock(in io.Reader) (string, error) {
	block, err := io.ReadAll(io.LimitReader(in, blockSize))
	return string(block), err
}

// plainText returns the text with one kind of line end, and with Markdown's fences as blank lines.
func plainText(text string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	if !strings.Contains(text, "```") && !strings.Contains(text, "~~~") {
		return text // the pattern is slow on a large log
	}
	return codeFence.ReplaceAllString(text, "")
}

// formatReader reads the whole text of one format.
type formatReader func(text string, into *tally) error

// formatOf returns the reader for a log that begins with the given text.
func formatOf(head string, columns Columns) (formatReader, error) {
	isPodList := podListSign.MatchString(head)
	isJSON := isPodList || phillySign.MatchString(head)
	switch {
	case isJSON && columns != (Columns{}):
		return nil, errors.New("--columns is for tables, and this is JSON")
	case isPodList:
		return readPods, nil
	case isJSON:
		return readPhilly, nil
	}
	spans := alignedSpans(head)
	h, err := findHeader(cutAt(spans, head), columns)
	return func(text string, into *tally) error { return readTables(h, cutAt(spans, text), into) }, err
}

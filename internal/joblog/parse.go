// Package joblog reads job logs, and makes them up. It does no I/O.
package joblog

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The columns of a job log, in the order of columnNames and header.places.
const (
	submissionColumn = iota
	durationColumn
	gpusColumn
)

var columnNames = [...]string{"submission_time", "duration", "num_gpu"}

// maxRowErrors is how many bad rows an error names.
const maxRowErrors = 10

// Job is one row of a log.
type Job struct {
	Submitted, Duration time.Duration
	GPUs                int
}

// Log is the jobs of a file.
type Log struct {
	Jobs []Job
	// Warnings tell of the rows that are not among the jobs.
	Warnings []string
}

func (l *Log) warnf(format string, args ...any) {
	l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
}

// Parse reads CSV as spreadsheets save it. Whatever stands above the header is skipped.
func Parse(data []byte) (log Log, err error) {
	if data, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), data); err != nil {
		return log, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "").Replace(string(data))
	h, err := findHeader(text)
	if err != nil {
		return log, err
	}
	rows, bad := h.readRows(text[h.end:])
	if last := len(rows) - 1; last > 0 && slices.ContainsFunc(rows[last].cells, totalLabel.MatchString) {
		log.warnf("line %d: leaving out the row of totals", rows[last].line)
		rows = rows[:last]
	}
	h.notation = h.notationOf(rows)
	for _, row := range rows {
		if job, err := h.job(row.cells); err != nil {
			bad = append(bad, fmt.Sprintf("line %d: %v", row.line, err))
		} else if job.GPUs > 0 {
			log.Jobs = append(log.Jobs, job)
		}
		if slices.ContainsFunc(row.cells, h.holdsRows) {
			log.warnf("line %d: a quoted cell runs on over what look like rows, and those are not read as jobs",
				row.line)
		}
	}
	switch {
	case len(bad) > 0:
		return Log{}, errors.New(strings.Join(bad[:min(len(bad), maxRowErrors)], "; "))
	case len(log.Jobs) == 0:
		return Log{}, errors.New("no row below the header asks for a GPU")
	case len(log.Jobs) < len(rows):
		log.warnf("leaving out the jobs without GPUs: %d of %d", len(rows)-len(log.Jobs), len(rows))
	}
	return log, nil
}

var totalLabel = regexp.MustCompile(`(?i)^\s*((grand )?totals?|sum|summe|gesamt):?\s*$`)

type row struct {
	line  int
	cells []string
}

// readRows leaves out blank rows and repeats of the header.
func (h header) readRows(text string) (rows []row, malformed []string) {
	for reader := newReader(text, h.separator); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, malformed
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			malformed = append(malformed, fmt.Sprintf("line %d: %v", h.line+fault.StartLine, fault.Err))
		} else if !isBlank(cells) && columnName(h.cell(cells, gpusColumn)) != columnNames[gpusColumn] {
			line, _ := reader.FieldPos(0)
			rows = append(rows, row{h.line + line, cells})
		}
	}
}

func isBlank(cells []string) bool { return strings.TrimFunc(strings.Join(cells, ""), isPadding) == "" }

func (h header) cell(cells []string, column int) string {
	if h.places[column] >= len(cells) {
		return ""
	}
	return strings.TrimFunc(cells[h.places[column]], isPadding)
}

// holdsRows recognises the work of a stray quote.
func (h header) holdsRows(cell string) bool {
	_, rest, _ := strings.Cut(cell, "\n")
	return strings.Count(rest, string(h.separator)) >= h.width-1
}

func (h header) notationOf(rows []row) notation {
	for _, row := range rows {
		for column := range h.places {
			if mark := markOf(h.cell(row.cells, column)); mark != 0 {
				return mark
			}
		}
	}
	return 0
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

type header struct {
	separator rune
	notation  notation
	places    [len(columnNames)]int
	// width is the number of cells, line is the header's number, and end the offset of the next line.
	width, line, end int
}

func columnName(cell string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimFunc(cell, isPadding)), " ", "_")
}

// placesIn has -1 for a column that the row does not name.
func placesIn(row []string) (places [len(columnNames)]int) {
	for column, name := range columnNames {
		places[column] = slices.IndexFunc(row, func(cell string) bool { return columnName(cell) == name })
	}
	return places
}

func findHeader(text string) (h header, err error) {
	err = errors.New("no header: a job log needs the columns " + strings.Join(columnNames[:], ", "))
	fewestMissing := len(columnNames)
	for line := range strings.Lines(text) {
		h.line, h.end = h.line+1, h.end+len(line)
		named := columnName(line)
		// Most lines of a file that is no job log end here, without being split three times.
		if !slices.ContainsFunc(columnNames[:], func(name string) bool { return strings.Contains(named, name) }) {
			continue
		}
		for _, h.separator = range ",;\t" {
			row, _ := newReader(line, h.separator).Read() // a line that is no CSV is no header
			h.places, h.width = placesIn(row), len(row)
			var missing []string
			for column, place := range h.places {
				if place < 0 {
					missing = append(missing, columnNames[column])
				} else if placesIn(row[place+1:])[column] >= 0 {
					return h, fmt.Errorf("line %d: two columns are named %s", h.line, columnNames[column])
				}
			}
			if len(missing) == 0 {
				return h, nil
			}
			if len(missing) < fewestMissing {
				fewestMissing = len(missing)
				err = fmt.Errorf("line %d: the header lacks %s", h.line, strings.Join(missing, " and "))
			}
		}
	}
	return h, err
}

func (h header) job(row []string) (job Job, err error) {
	if len(row) > h.width && !isBlank(row[h.width:]) {
		return job, fmt.Errorf("the row has %d cells and the header %d; quote a cell that holds %q",
			len(row), h.width, h.separator)
	}
	for column := range h.places {
		cell := h.cell(row, column)
		switch {
		case cell == "":
			return job, fmt.Errorf("%s is empty", columnNames[column])
		case column == submissionColumn:
			job.Submitted, err = h.parseMoment(cell)
		case column == durationColumn:
			job.Duration, err = h.parseLength(cell)
		default:
			job.GPUs, err = h.parseCount(cell)
		}
		if err != nil {
			return job, fmt.Errorf("%s is %.30q: %w", columnNames[column], cell, err)
		}
	}
	return job, nil
}

package joblog

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

var (
	totalLabel = regexp.MustCompile(`(?i)^\s*((grand )?totals?|sum|summe|gesamt):?\s*$`)
	otherUnit  = regexp.MustCompile(`(^|[^a-z])(ms|millis\w*|mins?|minutes|h|hrs?|hours|days)($|[^a-z])`)
)

// readTable reads CSV as spreadsheets save it, and what sacct prints with -P or -p.
func readTable(text string, columns Columns, into *tally) error {
	h, err := findHeader(text, columns)
	if err != nil {
		return err
	}
	rows := h.readRows(text[h.end:], into)
	// Slurm prints no totals, and a job may have any name.
	last := len(rows) - 1
	if last > 0 && !h.isSlurm() && slices.ContainsFunc(rows[last].cells, totalLabel.MatchString) {
		into.warnf("line %d: leaving out the row of totals", rows[last].line)
		rows = rows[:last]
	}
	if h.isSlurm() && !h.has(slurmIDColumn) {
		into.warnf("without the column JobID, each step counts as a job, unless sacct was run with -X")
	}
	if h.has(durationColumn) && otherUnit.MatchString(h.name(durationColumn)) {
		into.warnf("a plain number in %s is read as seconds; to give a unit, write it as in 90m or 2h",
			h.cells[h.places[durationColumn]])
	}
	h.notation = h.notationOf(rows)
	for _, row := range rows {
		job, err := h.job(row.cells)
		if into.add("line", row.line, job, err); slices.ContainsFunc(row.cells, h.holdsRows) {
			into.warnf("line %d: a quoted cell runs on over what look like rows, and those are not read as jobs",
				row.line)
		}
	}
	if lookLikeDays(into.Jobs) {
		into.warnf("%s is read as seconds, but looks like a spreadsheet's days; if so, save it as dates such as %s",
			h.cells[h.places[submitColumn]], time.DateTime)
	}
	return nil
}

type row struct {
	line  int
	cells []string
}

// readRows leaves out blank rows and repeats of the header.
func (h header) readRows(text string, malformed *tally) (rows []row) {
	for reader := newReader(text, h.separator); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			malformed.add("line", h.line+fault.StartLine, Job{}, fault.Err)
		} else if !isBlank(cells) && columnName(h.cell(cells, gpusColumn)) != h.name(gpusColumn) {
			line, _ := reader.FieldPos(0)
			rows = append(rows, row{h.line + line, cells})
		}
	}
}

func newReader(text string, separator rune) *csv.Reader {
	if separator == '|' {
		text = strings.ReplaceAll(text, `"`, "") // sacct quotes nothing, but a job's name may have a quote
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimFunc(cell, isPadding) != "" })
}

// holdsRows recognises the work of a stray quote.
func (h header) holdsRows(cell string) bool {
	_, rest, _ := strings.Cut(cell, "\n")
	return strings.Count(rest, string(h.separator)) >= len(h.cells)-1
}

func (h header) notationOf(rows []row) notation {
	for _, row := range rows {
		for _, r := range h.places.needed() {
			if mark := markOf(h.cell(row.cells, r)); mark != 0 {
				return mark
			}
		}
	}
	return 0
}

func (h header) job(row []string) (job Job, err error) {
	if width := len(h.cells); len(row) > width && !isBlank(row[width:]) {
		return job, fmt.Errorf("the row has %d cells and the header %d; quote a cell that holds %q, "+
			"or leave its column out", len(row), width, h.separator)
	}
	switch {
	case len(row) <= h.places[gpusColumn]:
		err = fmt.Errorf("the row ends before %s", h.cells[h.places[gpusColumn]])
	case h.isSlurm():
		job.GPUs, err = h.slurmGPUs(row)
	case h.cell(row, gpusColumn) != "":
		job.GPUs, err = parseCell(h, row, gpusColumn, h.parseGPUs)
	}
	if err != nil || job.GPUs == 0 {
		return job, err
	}
	var submitErr error
	job.Submitted, submitErr = parseCell(h, row, submitColumn, h.parseMoment)
	job.Duration, err = h.duration(row)
	return job, cmp.Or(submitErr, err)
}

// parseGPUs reads a number or a list of resources.
func (h header) parseGPUs(cell string) (int, error) {
	if strings.Contains(cell, "=") {
		return h.parseResources(cell)
	}
	return h.parseCount(cell)
}

// duration prefers the column of that name to a start and an end.
func (h header) duration(row []string) (length time.Duration, err error) {
	lacks := func(r role) bool { return h.has(r) && isUnset(h.cell(row, r)) }
	if h.has(durationColumn) {
		length, err = parseCell(h, row, durationColumn, h.parseLength)
		switch {
		case lacks(startColumn) && (lacks(durationColumn) || err == nil && length == 0):
			return 0, errNeverStarted
		case lacks(endColumn) && lacks(durationColumn):
			return 0, errNoEnd
		}
		return length, err
	}
	switch {
	case lacks(startColumn):
		return 0, errNeverStarted
	case lacks(endColumn):
		return 0, errNoEnd
	}
	start, startErr := parseCell(h, row, startColumn, h.parseMoment)
	end, endErr := parseCell(h, row, endColumn, h.parseMoment)
	if err = cmp.Or(startErr, endErr); err == nil && end < start {
		err = fmt.Errorf("%s is before %s", h.cells[h.places[endColumn]], h.cells[h.places[startColumn]])
	}
	return end - start, err
}

// parseCell names the column and the cell in its error.
func parseCell[T int | time.Duration](h header, row []string, r role, parse func(string) (T, error)) (T, error) {
	cell := h.cell(row, r)
	if cell == "" {
		return 0, fmt.Errorf("%s is empty", h.cells[h.places[r]])
	}
	value, err := parse(cell)
	if err != nil {
		return 0, fmt.Errorf("%s is %.30q: %w", h.cells[h.places[r]], cell, err)
	}
	return value, nil
}

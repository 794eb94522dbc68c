package joblog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// separators are those of spreadsheets, and Slurm's.
	separators = ",;\t|"
	// maxTitleLines is how many lines are searched for the header.
	maxTitleLines = 1000

	mappingHint = "; name your columns with " + ColumnsExample + ", or with start and end in place of duration"
)

var errNoHeader = errors.New("no header with known columns: a job log is CSV, or the output of " +
	`"sacct -P" or "kubectl get pods -A -o json"` + mappingHint)

type header struct {
	separator rune
	notation  notation
	// cells are as they were written, and names as they are compared.
	cells, names []string
	places       places
	// line is the header's number, and end the offset of the next line.
	line, end int
}

// findHeader skips whatever stands above the header.
func findHeader(text string, columns Columns) (h header, err error) {
	err = errNoHeader
	fewestMissing := int(roles)
	for line := range strings.Lines(text) {
		if h.line, h.end = h.line+1, h.end+len(line); h.line > maxTitleLines {
			break
		}
		for _, h.separator = range separators {
			h.split(line)
			h.places = columns.placesIn(h.names)
			missing := columns.missing(h.places)
			if len(missing) == 0 {
				return h, h.checkUnique()
			}
			if len(missing) < fewestMissing && slices.Max(h.places[:]) >= 0 {
				fewestMissing = len(missing)
				err = fmt.Errorf("line %d: the header lacks %s%s", h.line, strings.Join(missing, ", and "), mappingHint)
			}
		}
	}
	return h, err
}

func (h *header) split(line string) {
	h.cells, _ = newReader(line, h.separator).Read() // a line that is no CSV is no header
	if last := len(h.cells) - 1; h.separator == '|' && last >= 0 && isBlank(h.cells[last:]) {
		h.cells = h.cells[:last] // sacct -p ends each line with one, which would hide a row's cell too many
	}
	h.names = make([]string, len(h.cells))
	for i, cell := range h.cells {
		h.cells[i], h.names[i] = strings.TrimFunc(cell, isPadding), columnName(cell)
	}
}

func (h header) checkUnique() error {
	for _, r := range h.places.needed() {
		if slices.Contains(h.names[h.places[r]+1:], h.name(r)) {
			return fmt.Errorf("line %d: two columns are named %s", h.line, h.name(r))
		}
	}
	return nil
}

func (h header) has(r role) bool { return h.places[r] >= 0 }

func (h header) name(r role) string { return h.names[h.places[r]] }

// cell is empty if the table or the row lacks the column.
func (h header) cell(row []string, r role) string {
	if !h.has(r) || h.places[r] >= len(row) {
		return ""
	}
	return strings.TrimFunc(row[h.places[r]], isPadding)
}

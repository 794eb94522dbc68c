package joblog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// triesPerCell bounds the search for the columns of a row that has too many cells.
const triesPerCell = 16

// pieceOfValue matches what a separator could have cut from a number or a list of resources.
var pieceOfValue = regexp.MustCompile(`^\s*(\d[\d.]*|[\w/:.+-]+=\w[\w.]*)\s*$`)

// record has a row's cell for each role. It is empty if the table or the row lacks the column.
type record [roles]string

// recordOf finds the cell of each role in a row.
func (h *header) recordOf(cells []string) (r record, err error) {
	if len(cells) > len(h.names) {
		return h.align(cells)
	}
	for _, needed := range h.needed {
		if h.places[needed] >= len(cells) {
			return r, fmt.Errorf("the row ends before %s", h.title(needed))
		}
	}
	for role, place := range h.places {
		if place >= 0 && place < len(cells) {
			r[role] = strings.TrimFunc(cells[place], isPadding)
		}
	}
	return r, nil
}

// isWhole reports whether a row has all columns, and those that are read have the right form.
func (h *header) isWhole(cells []string) bool {
	if len(cells) < len(h.names) {
		return false
	}
	_, err := h.align(cells)
	return err == nil
}

// align finds the cells of a row in which free text holds the separator. It tries each way to share the surplus out
// among the columns that are not read, and fails unless just one result has the right form in all others.
func (h *header) align(cells []string) (record, error) {
	a := alignment{header: h, row: cells, surplus: len(cells) - len(h.names), tries: triesPerCell * len(cells)}
	a.search(h.used, -1, 0, record{})
	if len(a.found) != 1 || a.tries < 0 {
		return record{}, fmt.Errorf("the row has %d cells and the header %d, and it is unclear which is which; "+
			"quote a cell that holds %q, or leave its column out", len(cells), len(h.names), h.separator)
	}
	return a.found[0], nil
}

// alignment is the state of that search.
type alignment struct {
	*header
	row            []string
	surplus, tries int
	found          []record
}

// search places the given columns. The one before them has been found so many cells to the right of its place.
func (a *alignment) search(columns []int, previous, shift int, r record) {
	if len(columns) == 0 {
		width := len(a.names)
		endsInText := previous < width-1 && a.isText(previous+shift+1)
		if (endsInText || isBlank(a.row[width+shift:])) && !slices.Contains(a.found, r) {
			a.found = append(a.found, r)
		}
		return
	}
	column := columns[0]
	most := shift
	if column > previous+1 && (previous < 0 || a.isText(previous+shift+1)) {
		most = a.surplus
	}
	for next := shift; next <= most && a.tries >= 0; next++ {
		a.tries--
		if (next == shift || a.isText(column+next-1)) && a.fill(&r, column, a.row[column+next]) {
			a.search(columns[1:], column, next, r)
		}
	}
}

// isText reports whether a cell beside one that is read is surely no piece of that, as the 500 of 1,500 would be.
func (a *alignment) isText(at int) bool {
	if a.isSlurm && a.separator != ',' {
		return true // sacct's own cells cannot hold such a separator, and their forms tell them apart
	}
	return !pieceOfValue.MatchString(a.row[at])
}

// fill puts a column's cell into the record, and reports whether it has the form of its role.
func (h *header) fill(r *record, column int, cell string) bool {
	cell = strings.TrimFunc(cell, isPadding)
	for role := range roles {
		if h.places[role] != column {
			continue
		}
		r[role] = cell
		if (!isUnset(cell) || h.isAlwaysSet(role)) && h.check(role, cell) != nil {
			return false
		}
	}
	return true
}

// check returns an error unless a cell can be read in a role.
func (h *header) check(r role, cell string) (err error) {
	switch r {
	case gpusColumn, nodesColumn:
		_, err = h.parseAllocation(r, cell)
	case podsColumn:
		_, err = h.parseCount(cell)
	case durationColumn:
		_, err = h.parseDuration(cell)
	case slurmIDColumn:
		err = checkSlurmID(cell)
	case stateColumn:
	default:
		_, err = h.parseMoment(cell)
	}
	return err
}

// parseCell names the column and the cell in its error.
func parseCell[T any](h *header, cells record, r role, parse func(string) (T, error)) (value T, err error) {
	if cells[r] == "" {
		return value, fmt.Errorf("%s is empty", h.title(r))
	}
	value, err = parse(cells[r])
	if err != nil {
		return value, fmt.Errorf("%s is %.30q: %w", h.title(r), cells[r], err)
	}
	return value, nil
}

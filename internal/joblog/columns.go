package joblog

import (
	"fmt"
	"slices"
	"strings"
)

// role is what a column of a table holds.
type role int

const (
	submitColumn role = iota
	gpusColumn
	durationColumn
	startColumn
	endColumn
	// slurmIDColumn tells steps from jobs. It cannot be mapped.
	slurmIDColumn
	roles
)

var roleNames = []string{"submit", "gpus", "duration", "start", "end"}

// knownNames has each role's usual columns. Of several that a table has, the first here is taken.
var knownNames = [roles][]string{
	submitColumn:   {"submission_time", "submit_time", "submitted_time", "creation_time", "submit"},
	gpusColumn:     {"num_gpu", "gpu_num", "num_gpus", allocGRES, allocTRES, reqTRES},
	durationColumn: {"duration", "elapsed", "elapsedraw"},
	startColumn:    {"start_time", "scheduled_time", "start"},
	endColumn:      {"end_time", "deletion_time", "end"},
	slurmIDColumn:  {"jobid", "jobidraw"},
}

// ColumnsExample is a value of the flag that names columns.
const ColumnsExample = "--columns submit=NAME,gpus=NAME,duration=NAME"

// Columns has the names that a user has given for some of a table's columns.
type Columns struct{ names [roles]string }

// ParseColumns reads entries such as "submit=queued_at".
func ParseColumns(entries []string) (c Columns, err error) {
	for _, entry := range entries {
		key, name, _ := strings.Cut(entry, "=")
		role := slices.Index(roleNames, strings.TrimSpace(key))
		if role < 0 || columnName(name) == "" {
			known := strings.Join(roleNames, ", ")
			return c, fmt.Errorf("%.80q is not ROLE=NAME, with one of the roles %s", entry, known)
		}
		if c.names[role] != "" {
			return c, fmt.Errorf("%s is given twice", roleNames[role])
		}
		c.names[role] = columnName(name)
	}
	return c, nil
}

func columnName(cell string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimFunc(cell, isPadding)), " ", "_")
}

// sought returns the names under which a role is looked for.
func (c Columns) sought(r role) []string {
	switch {
	case c.names[r] != "":
		return c.names[r : r+1]
	case r == durationColumn && c.names[endColumn] != "":
		return nil // whoever names an end wants it used
	}
	return knownNames[r]
}

// places has the index of each role's column, or -1.
type places [roles]int

func (c Columns) placesIn(names []string) (p places) {
	for r := range roles {
		p[r] = -1
		for _, name := range c.sought(r) {
			if p[r] < 0 {
				p[r] = slices.Index(names, name)
			}
		}
	}
	return p
}

// needed lists the roles without which a table with these places cannot be read.
func (p places) needed() []role {
	if p[durationColumn] < 0 && p[startColumn] >= 0 && p[endColumn] >= 0 {
		return []role{submitColumn, gpusColumn, startColumn, endColumn}
	}
	return []role{submitColumn, gpusColumn, durationColumn}
}

// missing names the columns that are needed or were given, and have no place.
func (c Columns) missing(p places) (texts []string) {
	usual := [roles]string{"the time of submission", "the number of GPUs", "a duration or a start and an end"}
	for r := range roles {
		switch {
		case p[r] >= 0:
		case c.names[r] != "":
			texts = append(texts, fmt.Sprintf("%.40q", c.names[r]))
		case slices.Contains(p.needed(), r):
			texts = append(texts, usual[r])
		}
	}
	return texts
}

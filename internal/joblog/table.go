package joblog

import (
	"errors"
	"regexp"
	"slices"
	"time"
)

var (
	totalLabel = regexp.MustCompile(`(?i)^\s*((grand )?totals?|sum|summe|gesamt):?\s*$`)
	otherUnit  = regexp.MustCompile(`(^|[^a-z])(ms|millis\w*|mins?|minutes|h|hrs?|hours|days)($|[^a-z])`)
)

// read reads the rows of CSV as spreadsheets save it, or of what sacct prints.
func (h *header) read(text string, into *tally) error {
	into.unit = "line"
	h.learnNotation(text)
	var latest time.Duration
	// unended has the start of each job that still ran, by its index.
	unended := map[int]time.Duration{}
	for row := range h.rows(text) {
		e, err := h.entryOf(row.cells)
		if row.isLast && h.isTotals(row.cells, e, err, into.Jobs) {
			err = errTotals
		}
		if err == nil && e.unended {
			unended[len(into.Jobs)] = e.started
			into.noteUnended(row.line, e.Job)
		}
		if err == nil {
			latest = max(latest, e.Submitted, e.started+e.Duration)
		}
		if err := into.add(row.line, e.Job, err); err != nil {
			return err
		}
	}
	for i, started := range unended {
		into.Jobs[i].Duration = min(latest, maxTime) - started
	}
	h.warnOfAssumptions(into)
	return nil
}

// learnNotation takes the decimal mark, and the order of day and month, each from the first cell that shows it.
func (h *header) learnNotation(text string) {
	for row := range h.rows(text) {
		r, _ := h.recordOf(row.cells) // such a row is reported when it is read
		for _, cell := range r[:endColumn+1] {
			h.learn(cell)
		}
	}
}

// isTotals reports whether a table's last row sums the jobs before it up. A job may have any name, so a label is not
// enough. Slurm prints no totals.
func (h *header) isTotals(cells []string, e entry, err error, jobs []Job) bool {
	if h.isSlurm || len(jobs) == 0 || !slices.ContainsFunc(cells, totalLabel.MatchString) {
		return false
	}
	if err != nil {
		return !errors.Is(err, errNoGPUs)
	}
	sum := 0
	for _, job := range jobs {
		sum += job.GPUs
	}
	return e.GPUs >= sum
}

// warnOfAssumptions tells of what the table could mean otherwise.
func (h *header) warnOfAssumptions(into *tally) {
	if h.isSlurm && !h.has(slurmIDColumn) && h.name(gpusColumn) != databaseTRES {
		into.warnf("without the column JobID, each step counts as a job, unless sacct was run with -X")
	}
	if h.isSlurm && len(into.Jobs) == 0 && into.omitted(errNoGPUs).count > 0 {
		into.warnf("Slurm lists GPUs only if its AccountingStorageTRES has gres/gpu")
	}
	isSpread := slices.ContainsFunc(into.Jobs, func(j Job) bool { return j.Parts > 1 })
	switch {
	case h.isSlurm || h.named.namesShape() || !isSpread:
	case h.has(podsColumn):
		into.warnf("%s is read as the GPUs of each of %s pods; if it is a job's total, add nodes=%s to --columns",
			h.title(gpusColumn), h.title(podsColumn), h.name(podsColumn))
	case h.has(nodesColumn):
		into.warnf("%s is read as a job's total on %s nodes; if it is for each node, add pods=%s to --columns",
			h.title(gpusColumn), h.title(nodesColumn), h.name(nodesColumn))
	}
	if h.has(durationColumn) && otherUnit.MatchString(h.name(durationColumn)) {
		into.warnf("a plain number in %s is read as seconds; to give a unit, write it as in 90m or 2h",
			h.title(durationColumn))
	}
	if lookLikeDays(into.Jobs) {
		into.warnf("%s is read as seconds, but looks like a spreadsheet's days; if so, save it as dates such as %s",
			h.title(submitColumn), time.DateTime)
	}
}

// lookLikeDays recognises dates that a spreadsheet has turned into its count of days. These are the years 2000 to 2099.
func lookLikeDays(jobs []Job) bool {
	const first, last = 36_526 * time.Second, 73_051 * time.Second
	return slices.ContainsFunc(jobs, func(j Job) bool { return j.Submitted%time.Second != 0 }) &&
		!slices.ContainsFunc(jobs, func(j Job) bool { return j.Submitted < first || j.Submitted >= last })
}

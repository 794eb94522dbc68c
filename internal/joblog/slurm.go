package joblog

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// The columns in which sacct lists a job's resources.
const allocTRES, allocGRES, reqTRES = "alloctres", "allocgres", "reqtres"

var (
	// alignedHeader is what sacct prints without -P: names over runs of dashes.
	alignedHeader = regexp.MustCompile(`(?m)^.*\n-+( -+){2,} *$`)
	dashes        = regexp.MustCompile(`-+`)
	// gpuResource matches "gres/gpu=2", "gres/gpu:h100=2", and the "gpu:v100:2" of AllocGRES.
	// Some versions print there the number by which Slurm knows GPUs.
	gpuResource = regexp.MustCompile(`^(?:gres/gpu|gpu|7696487)(:[^=]+)?[=:](\d+)$`)
)

// readAligned cuts each line where the dashes do, and reads the result as if sacct had been run with -P.
func readAligned(text string, columns Columns, into *tally) error {
	_, ruler, _ := strings.Cut(alignedHeader.FindString(text), "\n")
	spans := dashes.FindAllStringIndex(ruler, -1)
	var table strings.Builder
	for line := range strings.Lines(text) {
		line = strings.ReplaceAll(strings.TrimRight(line, "\n"), "|", " ")
		for _, span := range spans {
			if strings.Trim(line, "- ") != "" {
				table.WriteString(line[min(span[0], len(line)):min(span[1], len(line))] + "|")
			}
		}
		table.WriteString("\n")
	}
	return readTable(table.String(), columns, into)
}

func (h header) isSlurm() bool {
	return slices.Contains([]string{allocTRES, allocGRES, reqTRES}, h.name(gpusColumn))
}

// slurmGPUs also tells which rows are steps, and which were never given anything.
func (h header) slurmGPUs(row []string) (int, error) {
	id, column := h.cell(row, slurmIDColumn), h.name(gpusColumn)
	elapsed, err := h.duration(row)
	switch {
	case strings.Contains(id, "."):
		return 0, errStep
	case strings.HasSuffix(id, "+"):
		return parseCell(h, row, slurmIDColumn, h.parseResources)
	case errors.Is(err, errNeverStarted), column == reqTRES && err == nil && elapsed == 0:
		return 0, errNeverStarted
	case h.cell(row, gpusColumn) != "":
		return parseCell(h, row, gpusColumn, h.parseResources)
	case column == allocTRES:
		return 0, errNeverStarted
	}
	return 0, nil
}

// parseResources counts the GPUs of a list. Slurm may give them both by type and in all.
func (h header) parseResources(cell string) (int, error) {
	if strings.HasSuffix(cell, "+") {
		return 0, errors.New("sacct has cut it short; run it with -P")
	}
	var all, typed int
	for resource := range strings.SplitSeq(cell, ",") {
		parts := gpuResource.FindStringSubmatch(resource)
		if parts == nil {
			continue
		}
		count, err := h.parseCount(parts[2])
		if err != nil {
			return 0, err
		}
		if parts[1] == "" {
			all += count
		} else {
			typed += count
		}
	}
	return cmp.Or(all, typed), nil
}

package joblog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// The columns in which sacct lists a job's resources, and that of Slurm's database.
const allocTRES, allocGRES, reqTRES, databaseTRES = "alloctres", "allocgres", "reqtres", "tres_alloc"

// slurmLists has those in the order of preference.
var slurmLists = []string{allocGRES, allocTRES, databaseTRES, reqTRES}

const (
	// nodeID is the number by which Slurm's database lists nodes. It is the same at every site.
	nodeID = "4"
	// hashedGPU is what some versions print in AllocGRES for "gpu".
	hashedGPU = "7696487"
)

var (
	// alignedRuler is what sacct prints under its header without -P: a run of dashes for each column.
	alignedRuler = regexp.MustCompile(`(?m)\n-+( -+){2,} *$`)
	dashes       = regexp.MustCompile(`-+`)
	// slurmID matches a job, a task of an array or a part of a heterogeneous job, each with or without a step.
	slurmID = regexp.MustCompile(`^\d+([_+][\d\[\],:%-]+)?(\.\S+)?$`)
	// migModel matches a type of GPU that is named after a MIG profile, such as "a100_3g.20gb".
	migModel = regexp.MustCompile(`(?i)\dg[._]\d+gb|mig`)

	errCutShort = errors.New("sacct has cut it short; run it with -P")
	errNumbered = errors.New("the resources are listed by number, and each site has its own for GPUs; " +
		`find that of gres/gpu with "sacctmgr show tres", and add it as in --columns gpus=` + databaseTRES + ":NUMBER")
)

// alignedSpans returns where the columns are, if a text is what sacct prints without -P.
func alignedSpans(head string) [][]int {
	return dashes.FindAllStringIndex(strings.TrimPrefix(alignedRuler.FindString(head), "\n"), -1)
}

// cutAt returns such a text as if sacct had been run with -p. Without spans, it returns the text as it is.
func cutAt(spans [][]int, text string) string {
	if spans == nil {
		return text
	}
	var table strings.Builder
	for line := range strings.Lines(text) {
		line = strings.ReplaceAll(strings.TrimRight(line, "\n"), "|", " ")
		for _, span := range spans {
			if strings.TrimSpace(line) == "" {
				break
			}
			table.WriteString(line[min(span[0], len(line)):min(span[1], len(line))] + "|")
		}
		table.WriteString("\n")
	}
	return table.String()
}

// isAlwaysSet reports whether Slurm gives every row a value in the role.
func (h *header) isAlwaysSet(r role) bool {
	return h.isSlurm && (r == slurmIDColumn || r == durationColumn || (r == submitColumn && h.name(r) != "eligible"))
}

func checkSlurmID(cell string) error {
	if !slurmID.MatchString(cell) {
		return errors.New("it is no ID of a job")
	}
	return nil
}

// checkSlurmJob returns an error for a row that is a step, or a job that was never given anything. It takes the result
// of [header.times].
func (h *header) checkSlurmJob(r record, e entry, timesErr error) error {
	id := r[slurmIDColumn]
	list := h.name(gpusColumn)
	isEmpty := isUnset(r[gpusColumn])
	tookNoTime := timesErr == nil && e.Duration == 0 && !e.unended
	switch {
	case strings.Contains(id, "."):
		return errStep
	case errors.Is(timesErr, errNeverStarted):
		return timesErr
	case strings.HasSuffix(id, "+"):
		return fmt.Errorf("%s is %.30q: %w", h.title(slurmIDColumn), id, errCutShort)
	case tookNoTime && isEmpty && (list == allocTRES || list == databaseTRES):
		return errNeverStarted
	case tookNoTime && (isEmpty || list == reqTRES):
		return errNoTime
	case isEmpty && list == allocGRES:
		return errNoGPUs
	}
	return nil
}

// allocation is what a cell says of a job's resources.
type allocation struct {
	// gpus counts those of all nodes. nodes is 0 if the cell does not say.
	gpus, nodes int
	// hasSlices is true if any of the GPUs is not a whole one.
	hasSlices bool
}

// parseResources reads one of Slurm's lists, which may give GPUs both by type and in all. If the list goes by numbers,
// gpuID is that of GPUs.
func (n notation) parseResources(cell, gpuID string) (a allocation, err error) {
	if strings.HasSuffix(cell, "+") {
		return a, errCutShort
	}
	typed := 0
	for resource := range strings.SplitSeq(strings.Trim(cell, ","), ",") {
		name, amount, isResource := cutResource(strings.TrimSpace(resource))
		if !isResource {
			return a, errors.New("use a list such as gres/gpu=4,node=1")
		}
		var count *int
		kind, model, _ := strings.Cut(strings.TrimPrefix(name, "gres/"), ":")
		isGPU := kind == "gpu" || kind == hashedGPU
		switch {
		case kind == "shard" || kind == "mps" || (isGPU && migModel.MatchString(model)):
			a.hasSlices = a.hasSlices || amount != "0"
		case isGPU && model != "":
			count = &typed
		case isGPU || name == gpuID:
			count = &a.gpus
		case name == "node" || name == nodeID:
			count = &a.nodes
		case gpuID == "" && strings.Trim(name, "0123456789") == "":
			return a, errNumbered
		}
		if count == nil {
			continue
		}
		number, err := n.parseCount(amount)
		if err != nil {
			return a, err
		}
		*count += number
		if *count > maxJobSize {
			return a, errCount
		}
	}
	a.gpus = cmp.Or(a.gpus, typed)
	return a, nil
}

// cutResource splits an item of a list: "gres/gpu:h100=2", or the "gpu:v100:2" of AllocGRES.
func cutResource(item string) (name, amount string, isResource bool) {
	if name, amount, found := strings.Cut(item, "="); found {
		return name, amount, name != ""
	}
	at := strings.LastIndexByte(item, ':')
	if at < 1 {
		return "", "", false
	}
	isTime := unicode.IsDigit(rune(item[0])) && !strings.HasPrefix(item, hashedGPU+":")
	return item[:at], item[at+1:], !isTime
}

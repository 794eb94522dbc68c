package capture

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// smallestCollective is the size in bytes below which latency, and not the links, sets a collective's rate.
const smallestCollective = 128 << 20

var (
	ncclHeading = regexp.MustCompile(`\bnccl-tests version|Collective test starting:`)
	ncclRun     = regexp.MustCompile(`\bnThread \d+ nGpus \d+`)
	ncclRank    = regexp.MustCompile(`\bRank \d+ .*\bon (\S+) device \d+ \[\S+\] (.{1,128})`)
	ncclColumns = regexp.MustCompile(`\bsize count type .*\balgbw busbw`)
	// Versions differ in whether they print the operation and the root. Out of place comes first, and then in place.
	ncclRow = regexp.MustCompile(`(?:^|[ :])(\d{1,15}) (\d{1,15}) ([a-z]\w*)(?: ([a-z]+))?(?: (-?\d+))? ` +
		`[\d.,e+]+ ` + number + ` (` + number + `) (\S+) ` +
		`[\d.,e+]+ ` + number + ` (` + number + `)(?: (\S+)|$)`)
	ncclSubheading = regexp.MustCompile(
		ncclRun.String() + `|Using devices$|\bout-of-place in-place|` + ncclColumns.String())
	ncclName    = regexp.MustCompile(`\b([a-z_]+)_perf`)
	ncclWrong   = regexp.MustCompile(`Out of bounds values ?: [1-9]\d*.{0,20}`)
	ncclRoutine = regexp.MustCompile(ncclHeading.String() + `|` + ncclSubheading.String() + `|\(B\) \(elements\)|` +
		`Out of bounds values|Avg bus bandwidth|Collective test concluded|Errors with asterisks|` +
		`NCCL (?:INFO|version) |Reducing maxBytes`)
	// NCCL_TESTS_SPLIT puts the ranks into groups, each with a collective of its own.
	ncclLaterGroup = regexp.MustCompile(`\bRank \d+ Group [1-9]`)
	// Old versions print the largest rounding error where newer ones count wrong values.
	ncclRounding = regexp.MustCompile(`\bbusbw error\b`)
)

// readNCCL reads one run of nccl-tests or more. Old versions start a run with its settings, and do not name the test.
func readNCCL(s section, c *Capture) error {
	var name string
	if named := ncclName.FindStringSubmatch(s.lines[0].text + " " + s.typed); named != nil {
		name = named[1]
	}
	runs := s.parts(ncclRun)
	if runs == nil && s.value(ncclRank) == "" {
		runs = s.parts(ncclColumns)
	}
	if runs == nil {
		runs = []section{s}
	}
	for _, run := range runs {
		readCollective(run, name, c)
	}
	return nil
}

func readCollective(s section, name string, c *Capture) {
	run := Measurement{Tool: NCCLTests, Path: Collective, Line: s.lines[0].number}
	var largest []string
	var wrong string
	set, grouped, countsWrong := s.exported.with(s.typed), false, true
	for _, l := range s.lines {
		if rank := l.match(ncclRank); rank != nil {
			run.Hosts, run.Devices = append(run.Hosts, rank[1]), append(run.Devices, Device{Model: rank[2]})
			grouped = grouped || ncclLaterGroup.MatchString(l.text)
		} else if total := l.match(ncclWrong); total != nil {
			wrong = total[0]
		} else if row := l.match(ncclRow); row != nil {
			run.Rate = max(run.Rate, gigabytes(row[6]), gigabytes(row[8]))
			if largest == nil || whole(row[1]) > whole(largest[1]) {
				largest = row
			}
			if count := max(decimal(row[7]), decimal(row[9])); countsWrong && count >= 1 && wrong == "" {
				wrong = fmt.Sprintf("#wrong is %.0f at line %d", count, l.number)
			}
		} else if strings.Contains(l.text, "NCCL_") {
			set = set.with(l.text)
		} else if ncclRounding.MatchString(l.text) {
			countsWrong = false
		}
	}
	if wrong != "" {
		c.WrongResults = append(c.WrongResults, "nccl-tests says: "+wrong)
	}
	if largest == nil {
		// The line with the version stands alone above the one with the test's name.
		if len(s.lines) > 1 {
			c.skip(s.lines[0], noResult)
		}
		return
	}
	size, elements, operation, root := whole(largest[1]), whole(largest[2]), largest[4], largest[5]
	run.Hosts = distinct(run.Hosts, nil)
	detours := set.detours(len(run.Hosts))
	if grouped && !strings.Contains(fmt.Sprint(detours), "SPLIT") {
		detours = append(detours, "NCCL_TESTS_SPLIT")
	}
	reduces := operation != "" && operation != "none"
	run.Saturates = detours == nil && (reduces || slices.Contains([]string{"all_gather", "alltoall"}, name))
	// Without a name, the shape of a row tells most collectives apart.
	shape := fmt.Sprintf("%d elements, %s, root %s", elements, operation, root)
	run.Test, run.Name = fmt.Sprint(cmp.Or(name, shape), size, detours), cmp.Or(name, "a collective")
	if detours != nil {
		run.Name += " with " + strings.Join(detours, " ")
	}
	if len(run.Devices) == 1 {
		run.Path = Mixed
		c.skip(s.lines[0], "a collective of one GPU crosses no link; run it on more, as with -g 8")
	} else if size < smallestCollective {
		run.Path = Mixed
		c.skip(s.lines[0], "the messages of this run are too small to fill a link; run it up to -e 1G")
	}
	c.Measurements = append(c.Measurements, run)
}

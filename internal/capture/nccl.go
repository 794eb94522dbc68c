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
		`[\d.,e+]+ ` + number + ` (` + number + `) \S+ [\d.,e+]+ ` + number + ` (` + number + `)(?: |$)`)
	ncclSubheading = regexp.MustCompile(
		ncclRun.String() + `|Using devices$|\bout-of-place in-place|` + ncclColumns.String())
	ncclName    = regexp.MustCompile(`\b([a-z_]+)_perf`)
	ncclWrong   = regexp.MustCompile(`Out of bounds values ?: [1-9]\d*.{0,20}`)
	ncclRoutine = regexp.MustCompile(ncclHeading.String() + `|` + ncclSubheading.String() + `|\(B\) \(elements\)|` +
		`Out of bounds values|Avg bus bandwidth|Collective test concluded|Errors with asterisks|` +
		`NCCL (?:INFO|version) |Reducing maxBytes`)
	// ncclDetour is a setting on the command line that keeps the data off its usual path.
	ncclDetour = regexp.MustCompile(`\bNCCL_(?:P2P|IB|SHM)_DISABLE=1`)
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
	for _, l := range s.lines {
		if rank := l.match(ncclRank); rank != nil {
			run.Hosts, run.Devices = append(run.Hosts, rank[1]), append(run.Devices, Device{Model: rank[2]})
		} else if wrong := l.match(ncclWrong); wrong != nil {
			c.WrongResults = append(c.WrongResults, "nccl-tests says: "+wrong[0])
		} else if row := l.match(ncclRow); row != nil {
			run.Rate = max(run.Rate, gigabytes(row[6]), gigabytes(row[7]))
			if largest == nil || whole(row[1]) > whole(largest[1]) {
				largest = row
			}
		}
	}
	if largest == nil {
		// The line with the version stands alone above the one with the test's name.
		if len(s.lines) > 1 {
			c.skip(s.lines[0], noResult)
		}
		return
	}
	size, elements, operation, root := whole(largest[1]), whole(largest[2]), largest[4], largest[5]
	detours := ncclDetour.FindAllString(s.typed, -1)
	reduces := operation != "" && operation != "none"
	run.Saturates = detours == nil && (reduces || slices.Contains([]string{"all_gather", "alltoall"}, name))
	run.Hosts = distinct(run.Hosts, nil)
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

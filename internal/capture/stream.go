package capture

import (
	"fmt"
	"regexp"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

var (
	streamHeading = regexp.MustCompile(`(?i)\bSTREAM version`)
	streamColumns = regexp.MustCompile(`\bFunction (?:Best Rate MB/s|Rate \(MB/s\))`)
	streamThreads = regexp.MustCompile(`Number of Threads (?:requested|counted) = (\d+)`)
	streamSize    = regexp.MustCompile(`Array size = (\d+)`)
	streamTriad   = regexp.MustCompile(`\bTriad ?: ?(\d{1,9}[.,]\d+)(?: |$)`)
	streamWrong   = regexp.MustCompile(`Failed Validation.{0,80}`)
	streamRoutine = regexp.MustCompile(`(?i)` + streamHeading.String() + `|^(?:Copy|Scale|Add) ?:|` +
		`^(?:This system uses|Memory per array|Total memory|Each (?:kernel|test)|The \*best\*|will be used|` +
		`Number of Threads|Your clock|\(= \d+ clock ticks|Increase the size|you are not getting|` +
		`WARNING -- The above|For best results|precision of your|Solution Validates|Printing one line)`)
)

// readStream takes the Triad figure, which is the one that people quote.
func readStream(s section, c *Capture) error {
	test := fmt.Sprintf("Triad, %s threads, %s elements", s.value(streamThreads), s.value(streamSize))
	before := len(c.Measurements)
	for _, table := range s.parts(streamColumns) {
		if triad := table.value(streamTriad); triad != "" {
			run := Measurement{Tool: Stream, Path: Memory, Test: test, Line: table.lines[0].number}
			run.Rate = topology.Bandwidth(decimal(triad))
			c.Measurements = append(c.Measurements, run)
		}
	}
	for _, l := range s.lines {
		if wrong := l.match(streamWrong); wrong != nil {
			c.WrongResults = append(c.WrongResults, "STREAM says: "+wrong[0])
		}
	}
	if len(c.Measurements) == before {
		c.damage(s.lines[0], noResult)
	}
	return nil
}

package capture

import (
	"regexp"
	"strings"
)

// Simulation is what a topology file says in place of the driver, such as "simulate GPU2 xid 79".
type Simulation struct {
	Line int
	// GPU is the index as it was written. Words are what follows it, in lower case.
	GPU   string
	Words []string
}

var simulateLine = regexp.MustCompile(`(?i)^[ \t]*simulate[ \t]+GPU[ \t]*(\d+)\b:?(.*)$`)

func readSimulation(s section, c *Capture) error {
	// A line with a margin has been commented out.
	if l := s.lines[0]; simulateLine.MatchString(l.raw) {
		groups := s.heading()
		words := strings.Fields(strings.ToLower(groups[2]))
		c.Simulations = append(c.Simulations, Simulation{l.number, groups[1], words})
	}
	return nil
}

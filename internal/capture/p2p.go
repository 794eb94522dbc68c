package capture

import (
	"regexp"
	"strings"
)

var (
	p2pHeading = regexp.MustCompile(`P2P \(Peer-to-Peer\) GPU Bandwidth Latency Test`)
	p2pDevice  = regexp.MustCompile(
		`\bDevice: \d+, (.{1,128}), pciBusID: (\w{1,2}), pciDeviceID: (\w{1,2}), pciDomainID: ?(\w{1,8})`)
	p2pTitle = regexp.MustCompile(`P2P Connectivity Matrix|P2P=\w+ Latency.* Matrix|` +
		`(?:Uni|Bi)directional P2P=\w+ Bandwidth(?: \(P2P \w+\))? Matrix`)
	p2pSubheading = regexp.MustCompile(p2pDevice.String() + `|` + p2pTitle.String())
	p2pRoutine    = regexp.MustCompile(`Device=\d+ CAN(?:NOT)? Access Peer|` +
		`NOTE: (?:In case a device|The CUDA Samples)|So you can see lesser Bandwidth|^Test passed`)
)

// readP2P reads the output of the CUDA sample p2pBandwidthLatencyTest.
func readP2P(s section, c *Capture) error {
	s.lines[0].match(p2pHeading)
	table := copies{betweenGPUs: true}
	for _, l := range s.lines {
		if device := l.match(p2pDevice); device != nil {
			table.devices = append(table.devices, Device{device[1], address(device[4], device[2], device[3])})
		}
	}
	before := len(c.Measurements)
	for _, part := range s.parts(p2pTitle) {
		switch title := p2pTitle.FindString(part.lines[0].text); {
		case strings.Contains(title, "Connectivity"):
			table.access, _ = readGrid(part)
		case strings.Contains(title, "Latency"):
			for _, l := range part.lines {
				l.match(gridHeader)
				l.match(gridCells)
			}
		default:
			table.test, table.bothWays, table.path = title, strings.HasPrefix(title, "Bi"), Pair
			if strings.Contains(title, "Disabled") {
				table.path = Mixed
			}
			if err := table.add(c, part); err != nil {
				return err
			}
		}
	}
	if len(c.Measurements) == before {
		c.skip(s.lines[0], "this run has no figure for a pair of GPUs")
	}
	return nil
}

package capture

import (
	"regexp"
	"strings"
)

var (
	nvbHeading    = regexp.MustCompile(`\bnvbandwidth Version:`)
	nvbTest       = regexp.MustCompile(`\bRunning (?:benchmark )?(\w+_(?:ce|sm|copy))\.`)
	nvbTitle      = regexp.MustCompile(`\b(?:memcpy|multicast) .*bandwidth \(GB/s\)|(?i:latency) SM .*\(ns\)`)
	nvbSubheading = regexp.MustCompile(
		nvbTest.String() + `|` + nvbTitle.String() + `|Built from Git version:|` + nvbDevice.String() + `\)$`)
	// Versions before 0.5 give no address.
	nvbDevice  = regexp.MustCompile(`\bDevice \d+: ([^()]{1,128}?)(?: \((\w{4,8}):(\w\w):(\w\w)|$)`)
	nvbRoutine = regexp.MustCompile(`(?i)\b(?:nvbandwidth|Git|Runtime|Driver|MPI) version:|` +
		`^(?:SUM|COEFFICIENT_OF_\w+) \w+|^Waiv(?:ed|ing)\b|^NOTE: Th(?:is tool|e reported)|` +
		`^Additional system-specific|^Performance can vary|^Process \d+ \(.*device \d`)
	// Copies that run beside others share the host's memory and switches, so GPUs differ by design.
	nvbHostTest = regexp.MustCompile(`^(?:host_to_device|device_to_host)_memcpy_`)
	nvbPairTest = regexp.MustCompile(`device_to_device_(?:bidirectional_)?memcpy_`)
)

func readNVBandwidth(s section, c *Capture) error {
	var devices []Device
	for _, l := range s.lines {
		if device := l.match(nvbDevice); device != nil && device[2] != "" {
			devices = append(devices, Device{device[1], address(device[2], device[3], device[4])})
		} else if device != nil {
			devices = append(devices, Device{Model: device[1]})
		}
	}
	before, tests := len(c.Measurements), s.parts(nvbTest)
	if tests == nil {
		tests = []section{s}
	}
	for _, test := range tests {
		name := test.value(nvbTest)
		for _, part := range test.parts(nvbTitle) {
			title := nvbTitle.FindString(part.lines[0].text)
			if strings.HasSuffix(title, "(ns)") {
				readGrid(part)
				continue
			}
			table := copies{path: nvbPath(name, title), test: name + " " + title, devices: devices}
			// A bidirectional test gives each direction a table, and then their sum.
			table.betweenGPUs, table.bothWays = table.path == Pair, strings.Contains(title, "Total")
			if err := table.add(c, part); err != nil {
				return err
			}
		}
	}
	if len(c.Measurements) == before {
		c.skip(s.lines[0], noResult)
	}
	return nil
}

// nvbPath goes by the test's name where it is known, since some versions print titles that do not fit.
func nvbPath(name, title string) Path {
	switch {
	case nvbPairTest.MatchString(name), name == "" && strings.Contains(title, "GPU(row)"):
		return Pair
	case nvbHostTest.MatchString(name):
		return Host
	}
	return Mixed
}

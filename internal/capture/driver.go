package capture

import (
	"fmt"
	"regexp"
)

// driverError is a line in which nvidia-smi says that it cannot reach the driver or a GPU.
var driverError = regexp.MustCompile(`Unable to determine the (?:device handle|number of GPUs|PCI bus id)|` +
	`Failed to initialize NVML|NVIDIA-SMI (?:has failed|couldn.t find)|No devices were found|` +
	`GPU is lost|GPU requires reset|fallen off the bus`)

func readDriverError(s section, c *Capture) error {
	s.heading()
	c.DriverErrors = append(c.DriverErrors, fmt.Sprintf("%.300s", s.lines[0].text))
	return nil
}

package capture

import (
	"fmt"
	"regexp"
)

// NoTopology is all that "nvidia-smi topo -m" prints if it cannot place one of the machine's devices.
const NoTopology = "Failed to run topology matrix"

// driverError is a line in which nvidia-smi says that it cannot reach the driver or a GPU, or print the matrix.
var driverError = regexp.MustCompile(`Unable to determine the (?:device handle|number of GPUs|PCI bus id)|` +
	`Failed to initialize NVML|NVIDIA-SMI (?:has failed|couldn.t find)|No devices were found|` +
	`GPU is lost|GPU requires reset|fallen off the bus|` + NoTopology)

func readDriverError(s section, c *Capture) error {
	s.heading()
	c.DriverErrors = append(c.DriverErrors, fmt.Sprintf("%.300s", s.lines[0].text))
	return nil
}

package capture

import (
	"regexp"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

var (
	ibstatusHeading = regexp.MustCompile(`(?i)Infiniband device \pP?([\w.-]{1,63}?)\pP? port ([1-9]\d{0,2}) status`)
	ibstatusRoutine = regexp.MustCompile(`(?i)\b(?:default gid|(?:base|sm) lid|phys state) ?:`)
	ibstatusRate    = regexp.MustCompile(`(?i)\brate ?: ?(` + number + `)?`)
	ibstatusFields  = portFields{
		// The physical state's line has the same shape, and none of these words.
		state:     regexp.MustCompile(`(?i)\bstate ?: ?\W*((?:\d: ?)?(?:NOP|DOWN|INIT|ARMED|ACTIVE)\w*)`),
		linkLayer: regexp.MustCompile(`(?i)\blink_layer ?: ?(\w+)`),
	}
)

func readIbstatus(s section, c *Capture) error {
	heading := s.heading()
	return ibstatusFields.add(c, s, topology.NIC{Name: heading[1], Port: whole(heading[2])}, s.value(ibstatusRate))
}

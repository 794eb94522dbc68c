package capture

import (
	"fmt"
	"regexp"
)

var (
	devinfoHeading = regexp.MustCompile(`\bhca_id ?: ?` + deviceName)
	// With -v there are some hundred lines of limits, and flags under them.
	devinfoRoutine = regexp.MustCompile(`^(?:[a-z\d]+_[\w ]+|transport|max \w+):|^GID\[|^[A-Z][A-Z\d_]+$|` +
		`^(?:Unknown flags|Device ID|completion timestamp_mask|core clock|NO SUPPORT|raw packet caps|tag matching|` +
		`cq moderation caps|maximum available device memory|C-VLAN|Scatter FCS|IP csum|Delay drop)`)
	devinfoPort   = regexp.MustCompile(`\bport ?: ?(\d{1,3})\b`)
	devinfoLanes  = regexp.MustCompile(`\bactive_width ?: ?(\d{1,2})X`)
	devinfoSpeed  = regexp.MustCompile(`\bactive_speed ?: ?(` + number + `) Gbps`)
	devinfoFields = portFields{
		state: regexp.MustCompile(`\bstate ?: ?(PORT_\w+)`),
		// The transport is InfiniBand for RoCE too.
		linkLayer: regexp.MustCompile(`\blink_layer ?: ?(\w+)`),
	}
)

func readDevinfo(s section, c *Capture) error {
	return devinfoFields.addDevice(c, s, devinfoPort, func(port section) string {
		// Only -v gives these. The speed is that of one lane.
		return fmt.Sprint(decimal(port.value(devinfoLanes)) * decimal(port.value(devinfoSpeed)))
	})
}

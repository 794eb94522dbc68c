package capture

import "regexp"

var (
	ibstatHeading = regexp.MustCompile(`\bCA:? \pP+` + deviceName + `\pP+(?: |$)`)
	ibstatRoutine = regexp.MustCompile(`(?i)\b(?:CA type|Number of ports|(?:Firm|Hard)ware version|` +
		`(?:Node|System image|Port) GUID|Physical state|(?:Base|SM) lid|LMC|Capability mask) ?:`)
	ibstatPort   = regexp.MustCompile(`(?i)\bPort (\d{1,3}) ?:`)
	ibstatRate   = regexp.MustCompile(`(?i)\bRate ?: ?(` + number + `)`)
	ibstatFields = portFields{
		state:     regexp.MustCompile(`(?i)\bState ?: ?(Down|Init\w*|Armed|Active|\?\?\?)`),
		linkLayer: regexp.MustCompile(`(?i)\bLink layer ?: ?(\w+)`),
	}
)

func readIbstat(s section, c *Capture) error {
	return ibstatFields.addDevice(c, s, ibstatPort, func(port section) string { return port.value(ibstatRate) })
}

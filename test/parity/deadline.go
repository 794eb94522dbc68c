package parity

import "time"

// Deadline is a limit on the wait for links, by the name of its chart value. The empty one is none.
type Deadline string

// The deadlines.
const (
	DefaultMaxWait Deadline = "defaultMaxWait"
	ServiceMaxWait Deadline = "extender.serviceMaxWait"
	KueueMaxWait   Deadline = "extender.kueueMaxWait"
)

const (
	// fallbackDelay is how long a pod waits in a queue that the cluster cannot serve.
	fallbackDelay = 3 * time.Second
	// shortLimit is the length of a shortened deadline. It can be told from fallbackDelay.
	shortLimit = 8 * time.Second
	// slack is allowed on top of any limit, for a busy machine. With it, the two above are still far below a minute.
	slack = 20 * time.Second
)

// promisedLimits are the defaults as the manual states them.
var promisedLimits = map[Deadline]time.Duration{
	DefaultMaxWait: time.Hour,
	ServiceMaxWait: time.Minute,
	KueueMaxWait:   20 * time.Minute,
}

// HelmFlags returns the flags that shorten the deadline.
func (d Deadline) HelmFlags() []string {
	if d == "" {
		return nil
	}
	return []string{"--set=" + string(d) + "=" + shortLimit.String()}
}

// limit returns the length of the deadline while another, or the same, is shortened.
func (d Deadline) limit(shortened Deadline) time.Duration {
	if shortened == d || shortened == DefaultMaxWait {
		return shortLimit
	}
	return promisedLimits[d]
}

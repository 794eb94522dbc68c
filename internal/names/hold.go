package names

import (
	"fmt"
	"time"
)

// HoldAfter is how long a pod waits before it holds GPUs against pods of its own priority.
type HoldAfter struct {
	Wait time.Duration
	// Off is true if no set drains for any pod.
	Off bool
}

// MarshalText lets it be a flag.
func (h HoldAfter) MarshalText() ([]byte, error) {
	if h.Off {
		return []byte("off"), nil
	}
	return []byte(h.Wait.String()), nil
}

// UnmarshalText reads a Go duration, or "off".
func (h *HoldAfter) UnmarshalText(text []byte) error {
	wait, err := time.ParseDuration(string(text))
	if *h = (HoldAfter{wait, string(text) == "off"}); !h.Off && (err != nil || wait < 0) {
		return fmt.Errorf("invalid duration %.40q: use a form such as 90s or 10m, or off", text)
	}
	return nil
}

// CheckHoldLimit says what is wrong with a percentage.
func CheckHoldLimit(percent int) error {
	if percent < 0 || percent > 100 {
		return fmt.Errorf("%d is not a percentage from 0 to 100", percent)
	}
	return nil
}

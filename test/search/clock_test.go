package search

import (
	"testing/synctest"
	"time"
)

// clock lets the world's loop sleep until the next moment that any part of it has asked about.
type clock struct{ alarm time.Time }

// reached reports whether a time has come. If it has not, the next sleep ends then at the latest.
func (c *clock) reached(t time.Time) bool {
	if !time.Now().Before(t) {
		return true
	}
	if c.alarm.IsZero() || t.Before(c.alarm) {
		c.alarm = t
	}
	return false
}

// sleep returns at the alarm, after the longest time or on an interruption, once all other goroutines are idle.
func (c *clock) sleep(longest time.Duration, interrupt <-chan struct{}) {
	c.reached(time.Now().Add(longest))
	select {
	case <-time.After(time.Until(c.alarm)):
	case <-interrupt:
	}
	c.alarm = time.Time{}
	synctest.Wait()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

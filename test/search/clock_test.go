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

// sleep returns at the alarm or on an interruption, once all other goroutines are idle.
func (c *clock) sleep(interrupt <-chan struct{}) {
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

// pace says when the controller plans. It follows a change as quickly as the real loop does. That loop also plans
// every second, which would make a simulated hour slow, so the pace slackens while nothing happens.
type pace struct {
	// changedAt is when the cache first changed after the last plan, or zero.
	changedAt             time.Time
	plannedAt, quietSince time.Time
}

func (p *pace) noteChange() {
	if p.changedAt.IsZero() {
		p.changedAt = time.Now()
	}
}

// hurry goes back to a plan every second.
func (p *pace) hurry() { p.quietSince = time.Now() }

func (p *pace) notePlan() {
	p.plannedAt = time.Now()
	p.changedAt = time.Time{}
}

func (p *pace) nextPlan() time.Time {
	if !p.changedAt.IsZero() {
		return p.changedAt.Add(100 * time.Millisecond)
	}
	quiet := p.plannedAt.Sub(p.quietSince)
	return p.plannedAt.Add(min(max(quiet/3, time.Second), 2*time.Minute))
}

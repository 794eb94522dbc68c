package search

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// trace is the outcome of one story.
type trace struct {
	began time.Time
	// counts says how often each situation came about.
	counts map[situation]int

	mu    sync.Mutex
	lines []string
	// violation is the first one, at which the story ends.
	violation *violation
}

// violation is a breach of the promise.
type violation struct{ rule, detail string }

func (t *trace) logf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	elapsed := time.Since(t.began).Round(10 * time.Millisecond)
	t.lines = append(t.lines, fmt.Sprintf("%12v  %s", elapsed, fmt.Sprintf(format, args...)))
}

func (t *trace) violate(rule, format string, args ...any) {
	if !onlyRules.MatchString(rule) && rule != comesToRest {
		return
	}
	detail := fmt.Sprintf(format, args...)
	t.logf("VIOLATION: %s", detail)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.violation == nil {
		t.violation = &violation{rule, detail}
	}
}

// Write takes a line of the extender's log. The model's API server never fails, so an error there is a violation.
func (t *trace) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " level=")
	if strings.HasPrefix(text, "ERROR") {
		t.violate("the extender logs no error", "%s", text)
	} else {
		t.logf("the extender logs: %s", text)
	}
	return len(line), nil
}

func (t *trace) String() string { return strings.Join(t.lines, "\n") }

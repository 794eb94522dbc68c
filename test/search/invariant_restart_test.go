package search

import (
	"regexp"
	"time"
)

var toldAcrossRestart = mustOccur("a pod that has been told a deadline lives through a restart")

var deadlinePattern = regexp.MustCompile(`until (\d\S+Z)`)

// steadyDeadlines checks that a new extender tells no pod a later deadline than the last one did. [boundedWait] would
// notice a clock that began anew only if the pod went on to wait for its whole limit.
type steadyDeadlines struct {
	indifferent
	world       *world
	restartedAt time.Time
	told        map[*pod]time.Time
}

// toldDeadline returns until when the pod's annotation says that it waits for links, or zero.
func toldDeadline(p *pod) time.Time {
	match := deadlinePattern.FindStringSubmatch(p.Annotations[queueAnnotation])
	if match == nil {
		return time.Time{}
	}
	deadline, _ := time.Parse(time.RFC3339, match[1]) // a situation is missed if the form changes
	return deadline
}

func (s *steadyDeadlines) restarted() {
	s.restartedAt = time.Now()
	s.told = map[*pod]time.Time{}
	for _, p := range where(s.world.pods, (*pod).isPending) {
		deadline := toldDeadline(p)
		if !deadline.IsZero() && len(p.workload.pods) == len(p.workload.active()) {
			s.told[p] = deadline
			s.world.counts[toldAcrossRestart]++
		}
	}
}

// deleted leaves a workload's pods alone, since their limit changes as their fellows leave.
func (s *steadyDeadlines) deleted(leaving *pod) {
	for _, p := range leaving.workload.pods {
		delete(s.told, p)
	}
}

func (s *steadyDeadlines) check() {
	if time.Since(s.restartedAt) > noticed {
		return
	}
	for _, p := range s.world.pods {
		before, wasTold := s.told[p]
		if wasTold && toldDeadline(p).After(before) {
			s.world.violate("the clock survives a restart", "%v was to wait until %v, and now until %v",
				p, before.Sub(s.world.began), toldDeadline(p).Sub(s.world.began))
		}
	}
}

package plugin

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
)

// maxHeldEvents bounds what waits for a Node that may never come.
const maxHeldEvents = 100

type nodeEvent struct{ kind, reason, message string }

// tell logs a message and makes it an Event of the Node. Until the Node is known the Event is held, as it needs the UID.
func (p *Plugin) tell(kind, reason, message string) {
	level := slog.LevelInfo
	if kind == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, message, "reason", reason)
	if len(p.heldEvents) < maxHeldEvents {
		p.heldEvents = append(p.heldEvents, nodeEvent{kind, reason, message})
	}
	p.sendHeldEvents()
}

func (p *Plugin) sendHeldEvents() {
	if p.node == nil {
		return
	}
	for _, event := range p.heldEvents {
		p.events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}, event.kind, event.reason, event.message)
	}
	p.heldEvents = nil
}

// problem is a lasting failure, which is told once and not at every attempt.
type problem struct{ last string }

// isNew notes the latest outcome, and reports whether it is a failure that differs from the one before.
func (pr *problem) isNew(err error) bool {
	before := pr.last
	if pr.last = ""; err != nil {
		pr.last = err.Error()
	}
	return err != nil && pr.last != before
}

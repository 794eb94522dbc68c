package notify

import (
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
)

// maxHeldEvents bounds what waits for a Node that may never come.
const maxHeldEvents = 100

// Events records the plugin's Events, without waiting for the API server.
type Events struct {
	Recorder record.EventRecorder

	mu   sync.Mutex
	node *corev1.Node
	// held are the Node's Events from while it was not known. They need its UID.
	held []event
}

type event struct{ kind, reason, message string }

// WarnPod records a Warning for a pod.
func (e *Events) WarnPod(pod *corev1.Pod, reason, format string, args ...any) {
	e.Recorder.Eventf(pod, corev1.EventTypeWarning, reason, format, args...)
}

// Warn logs each message, and makes it a Warning of the Node.
func (e *Events) Warn(reason string, messages ...string) {
	for _, message := range messages {
		slog.Warn(message, "reason", reason)
		e.send(event{corev1.EventTypeWarning, reason, message})
	}
}

// Info is [Events.Warn] for a Normal Event.
func (e *Events) Info(reason, message string) {
	slog.Info(message, "reason", reason)
	e.send(event{corev1.EventTypeNormal, reason, message})
}

// SetNode takes nil while the Node is gone.
func (e *Events) SetNode(node *corev1.Node) {
	e.mu.Lock()
	e.node = node
	e.mu.Unlock()
	e.send()
}

func (e *Events) send(events ...event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held = append(e.held, events...); e.node == nil {
		e.held = e.held[:min(len(e.held), maxHeldEvents)]
		return
	}
	node := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.node.Name, UID: e.node.UID}
	for _, held := range e.held {
		e.Recorder.Event(node, held.kind, held.reason, held.message)
	}
	e.held = nil
}

// Problem is a lasting failure, which is told once and not at every attempt.
type Problem struct{ last string }

// IsNew notes the latest outcome, and reports whether it is a failure that differs from the one before.
func (p *Problem) IsNew(err error) bool {
	before := p.last
	if p.last = ""; err != nil {
		p.last = err.Error()
	}
	return err != nil && p.last != before
}

package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// carryOut evicts the victims of a plan whose reservations are in place, and records how far that has got.
func (m *moveWorker) carryOut(ctx context.Context, p snapshot.MovePlan) error {
	evicted, err := m.evictMoved(ctx, p)
	p.Moves = p.Moves[:evicted]
	if evicted > 0 {
		m.tellWaiters(m.cache.Snapshot(), p, corev1.EventTypeNormal, names.ReasonMoving, movingText(p))
	}
	if err == nil {
		return nil
	}

	// Those that have gone keep their places. The text may reach a user, so the cause stays in the log.
	p.Failure = "the API server would not let a pod go, or could not be reached"
	if errors.Is(err, errChanged) {
		p.Failure = errChanged.Error()
	}
	m.tellFailure(p)
	if p.Sets = nil; evicted == 0 {
		p.Ended = time.Now()
	}
	m.advance(p)
	m.nextSeek = time.Now().Add(giveUpPause)
	return errors.Join(err, m.publish(ctx))
}

// evictMoved first tries all evictions, and records the plan so that a successor knows of it.
// It returns how many victims have gone, or may have.
func (m *moveWorker) evictMoved(ctx context.Context, p snapshot.MovePlan) (evicted int, err error) {
	s := m.cache.Snapshot()
	d := disruption.OfMoves(s)
	if d == nil || !d.StillValid(s, 0) {
		return 0, errChanged
	}
	victims, err := m.verify(ctx, d)
	if denied, is := errors.AsType[*deniedError](err); is {
		m.cache.SetMoves(m.cache.Snapshot().Moves.Refused(snapshot.WorkloadKey(denied.victim), time.Now()))
	}
	if err == nil {
		err = m.publish(ctx)
	}
	if err != nil {
		return 0, err
	}
	return m.disrupt(ctx, d, func(i int) { m.tellMoved(p, p.Moves[i], victims[i], d.For) })
}

// tellMoved writes an Event to the victim, and one to its controller, which outlasts it.
func (m *moveWorker) tellMoved(
	p snapshot.MovePlan, move snapshot.Move, victim *corev1.Pod, waiter *snapshot.Pending,
) {
	pod := gpupod.Read(victim)
	m.moves.WithLabelValues(string(p.Reason)).Inc()
	why := "so that it gets NVLinked GPUs"
	if waiter != nil {
		why = "to free GPUs for " + nameFor(pod, waiter.Pod)
	} else if p.Reason == snapshot.ForAdmin {
		why = "to free NVLinked GPUs for an admin"
	}
	text := fmt.Sprintf("Evicted pod %s from %s %s, which its annotation %s allows. "+
		"A place on %s is held for its replacement",
		pod.Key(), move.From.Node, why, names.MovableAnnotation, move.To.Node)
	owner := metav1.GetControllerOfNoCopy(victim)
	m.api.Events.Event(gpupod.Reference(pod), corev1.EventTypeNormal, names.ReasonMoved, text)
	m.api.Events.Event(&corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID,
	}, corev1.EventTypeNormal, names.ReasonMoved, text)
}

func movingText(p snapshot.MovePlan) func(reader *snapshot.Pod) string {
	return func(reader *snapshot.Pod) string {
		var moved []string
		for _, move := range p.Moves {
			name := nameFor(reader, &snapshot.Pod{Namespace: move.Namespace, Name: move.Name})
			moved = append(moved, name+" from "+move.From.Node)
		}
		return "To free GPUs for it, moving " + strings.Join(describe.Shorten(moved, "and %d more"), ", ")
	}
}

func (m *moveWorker) tellFailure(p snapshot.MovePlan) {
	m.tellWaiters(m.cache.Snapshot(), p, corev1.EventTypeWarning, names.ReasonMoveFailed, func(*snapshot.Pod) string {
		return "The moves for it were given up, because " + p.Failure
	})
}

func (m *moveWorker) tellWaiters(
	s *snapshot.Snapshot, p snapshot.MovePlan, kind, reason string, text func(reader *snapshot.Pod) string,
) {
	for _, set := range p.Sets {
		waiter := s.Node(set.Node).Holder(set.For).Pod // it may be quicker than this
		if pending := s.Pending.Get(set.For); pending != nil {
			waiter = pending.Pod
		}
		if waiter != nil {
			m.api.Events.Event(gpupod.Reference(waiter), kind, reason, text(waiter))
		}
	}
}

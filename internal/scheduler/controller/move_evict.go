package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/plan"
)

var errChanged = errors.New("the cluster changed while the plan was made")

// carryOut evicts the victims of a plan whose holds are in place. It first tries them all, and records the plan,
// so that a successor knows of it.
func (m *moveWorker) carryOut(ctx context.Context, p placement.MovePlan) error {
	victims, err := m.checkMoves(ctx, p)
	if err == nil {
		err = m.publish(ctx)
	}
	evicted := 0
	for err == nil && evicted < len(victims) {
		// An eviction whose answer was lost may have happened.
		err = m.evictMoved(ctx, p, p.Moves[evicted], victims[evicted])
		if !errors.Is(err, errChanged) && !refused(err) {
			evicted++
		}
	}
	if p.Moves = p.Moves[:evicted]; evicted > 0 {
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

// checkMoves reads the victims and the waiters again, and tries each eviction as a dry run.
func (m *moveWorker) checkMoves(ctx context.Context, p placement.MovePlan) (victims []*corev1.Pod, err error) {
	s := m.cache.Snapshot()
	if !plan.Stands(s) {
		return nil, errChanged
	}
	for _, move := range p.Moves {
		pod := &placement.Pod{ID: move.Pod, Namespace: move.Namespace, Name: move.Name}
		victim, err := m.reread(ctx, pod)
		if err != nil || victim == nil {
			return nil, cmp.Or(err, errChanged)
		}
		if current, err := m.cache.Read(victim); err != nil || !plan.MayBeMoved(current, time.Now()) {
			return nil, errChanged
		}
		err = m.evictPod(ctx, pod, metav1.DryRunAll)
		if refused(err) {
			m.cache.SetMoves(m.cache.Snapshot().Moves.Refused(move.Workload, time.Now()))
		}
		if err != nil {
			return nil, err
		}
		victims = append(victims, victim)
	}
	if waiter := waiterOf(s, p); waiter != nil {
		pod, err := m.reread(ctx, waiter)
		if err != nil || pod == nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			return nil, cmp.Or(err, errChanged)
		}
	}
	return victims, nil
}

// refused reports whether the API server has answered that a pod stays.
func refused(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && !apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err)
}

// waiterOf returns the first pod that the plan is for, or nil.
func waiterOf(s *placement.Snapshot, p placement.MovePlan) *placement.Pod {
	if len(p.Sets) == 0 || s.Pending[p.Sets[0].For] == nil {
		return nil
	}
	return s.Pending[p.Sets[0].For].Pod
}

// evictMoved also writes an Event to the victim, and one to its controller, which outlasts it.
func (m *moveWorker) evictMoved(
	ctx context.Context, p placement.MovePlan, move placement.Move, victim *corev1.Pod,
) error {
	s, pod := m.cache.Snapshot(), gpupod.Read(victim)
	if s.Standby || !plan.Stands(s) {
		return errChanged
	}
	if err := m.evictPod(ctx, pod); err != nil {
		return err
	}
	m.moves.WithLabelValues(string(p.Reason)).Inc()
	why := "so that it gets NVLinked GPUs"
	if waiter := waiterOf(s, p); waiter != nil {
		why = "to free GPUs for " + nameFor(pod, waiter)
	} else if p.Reason == placement.ForAdmin {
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
	return nil
}

func movingText(p placement.MovePlan) func(reader *placement.Pod) string {
	return func(reader *placement.Pod) string {
		var moved []string
		for _, move := range p.Moves {
			name := nameFor(reader, &placement.Pod{Namespace: move.Namespace, Name: move.Name})
			moved = append(moved, name+" from "+move.From.Node)
		}
		return "To free GPUs for it, moving " + strings.Join(describe.Shorten(moved, "and %d more"), ", ")
	}
}

func (m *moveWorker) tellFailure(p placement.MovePlan) {
	m.tellWaiters(m.cache.Snapshot(), p, corev1.EventTypeWarning, names.ReasonMoveFailed, func(*placement.Pod) string {
		return "The moves for it were given up, because " + p.Failure
	})
}

func (m *moveWorker) tellWaiters(
	s *placement.Snapshot, p placement.MovePlan, kind, reason string, text func(reader *placement.Pod) string,
) {
	for _, set := range p.Sets {
		waiter := s.Node(set.Node).Holder(set.For).Pod // it may be quicker than this
		if pending := s.Pending[set.For]; pending != nil {
			waiter = pending.Pod
		}
		if waiter != nil {
			m.api.Events.Event(gpupod.Reference(waiter), kind, reason, text(waiter))
		}
	}
}

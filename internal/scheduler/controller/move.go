package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpu-islands/gpu-islands/internal/disruption"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/scheduler/cache"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

const (
	// seekEvery is the least time between two searches for moves, and seekShare the most of a processor they take.
	seekEvery, seekShare = 2 * time.Second, 0.1
	// planPause follows each plan, so that its outcome can be read. giveUpPause follows one without any eviction.
	planPause, giveUpPause = 3 * time.Second, 10 * time.Second
)

// moveWorker belongs to the work queue "move", which has one key and so one worker at a time.
type moveWorker struct {
	*Controller
	moves, plans *prometheus.CounterVec

	// began is that of the last plan that this extender made or took over. tookOver is zero if it made it.
	began    time.Time
	tookOver time.Time
	nextSeek time.Time
	// written is the record as the ConfigMap last took it, at writtenAt.
	written   string
	writtenAt time.Time
}

func newMoveWorker(c *Controller, registry prometheus.Registerer) *moveWorker {
	factory := promauto.With(registry)
	m := &moveWorker{
		Controller: c,
		moves: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gpu_islands_moves_total", Help: "Pods evicted so that they are made again elsewhere, by the reason.",
		}, []string{"reason"}),
		plans: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gpu_islands_move_plans_total", Help: "Plans of moves that have ended, as done or as failed.",
		}, []string{"outcome"}),
	}
	for _, reason := range snapshot.MoveReasons {
		m.moves.WithLabelValues(string(reason))
	}
	m.plans.WithLabelValues("done")
	m.plans.WithLabelValues("failed")
	return m
}

// move follows the plan that is under way, or begins the next. It runs after each of the queue's plans, and apart
// from them, since kube-scheduler's calls may wait for those.
func (m *moveWorker) move(ctx context.Context, _ wholeCluster) (reconcile.Result, error) {
	published, known := m.cache.PublishedMoves()
	s := m.cache.Snapshot()
	var err error
	switch {
	case !known || m.cache.Ready() != nil || s.Standby:
		m.began, m.written = time.Time{}, ""
		return reconcile.Result{}, nil
	case s.Moves.Plan.UnderWay() && !s.Moves.Plan.Began.Equal(m.began):
		m.takeOver(s)
	case s.Moves.Plan.UnderWay():
		m.follow(s)
	case s.Budgets != nil && !s.Now.Before(m.nextSeek):
		err = m.seek(ctx, published)
	}
	// An error is logged and not returned, since the next of the queue's plans leads here anyway.
	if err == nil {
		err = m.publish(ctx)
	}
	if err != nil {
		slog.Warn("moving pods", "error", err)
	}
	return reconcile.Result{}, nil
}

func (m *moveWorker) follow(s *snapshot.Snapshot) {
	next := disruption.Follow(s)
	if next.Failure != "" && m.isCatchingUp(s) {
		next.Ended = time.Time{}
		next.Failure = s.Moves.Plan.Failure
	}
	if !reflect.DeepEqual(&next, s.Moves.Plan) {
		m.advance(next)
	}
}

// advance records the next state of the plan, and tells of its end.
func (m *moveWorker) advance(next snapshot.MovePlan) {
	s := m.cache.Snapshot()
	if m.cache.SetMoves(s.Moves.With(next)); next.UnderWay() {
		return
	}
	if m.nextSeek = s.Now.Add(planPause); next.Failure == "" {
		m.plans.WithLabelValues("done").Inc()
		return
	}
	m.plans.WithLabelValues("failed").Inc()
	slog.Warn("a plan of moves has failed", "reason", next.Reason, "cause", next.Failure)
	m.tellFailure(next)
}

func (m *moveWorker) seek(ctx context.Context, published *cache.PublishedMoves) error {
	if err := m.cache.ReadJobs(ctx, m.api.Client); err != nil {
		slog.Warn("a Job's pods are not moved", "error", err)
	}
	s := m.cache.Snapshot()
	var found *snapshot.MovePlan
	if published != nil && published.Request.ID != "" && published.Request.ID != s.Moves.Answered {
		found = answer(s, published.Request)
		s.Moves.Answered = found.Request
	} else {
		found = disruption.Moves(s, m.latest.Load().Demand)
	}
	m.nextSeek = s.Now.Add(max(seekEvery, time.Duration(float64(time.Since(s.Now))/seekShare)))
	if found == nil {
		return nil
	}
	m.began = time.Now().UTC()
	m.tookOver = time.Time{}
	if found.Began = m.began; len(found.Moves) == 0 {
		found.Ended = m.began
	}
	if m.cache.SetMoves(s.Moves.With(*found)); !found.UnderWay() {
		return nil
	}
	return m.carryOut(ctx, *found)
}

// answer returns a plan without moves if there are none to make.
func answer(s *snapshot.Snapshot, request snapshot.DefragRequest) *snapshot.MovePlan {
	found := &snapshot.MovePlan{Reason: snapshot.ForAdmin}
	switch {
	case s.MoveAfter.Off || s.PassThrough:
		found.Failure = "moves are switched off"
	case s.Now.After(request.Until):
		found.Failure = "the request has lapsed; if it is new, compare this machine's clock with the cluster's"
	case s.Moves.Full(s.Now):
		found.Failure = "too many workloads have been moved of late"
	default:
		found.Failure = "the cluster has changed, and moving those pods would now free no set"
		shown := func(pod *snapshot.Pod) bool { return slices.Contains(request.Pods, pod.ID) }
		unseen := func(move snapshot.Move) bool { return !slices.Contains(request.Pods, move.Pod) }
		// With fewer pods to choose from, the same ones could get other places than were shown.
		planned := disruption.Defrag(s, request.GPUs, nil)
		if planned != nil && slices.ContainsFunc(planned.Moves, unseen) {
			planned = disruption.Defrag(s, request.GPUs, shown)
		}
		found = cmp.Or(planned, found)
	}
	found.Request = request.ID
	return found
}

// publish writes the record to the chart's ConfigMap, if there is one and the record has changed.
func (m *moveWorker) publish(ctx context.Context) error {
	published, _ := m.cache.PublishedMoves()
	record := m.cache.Snapshot().Moves
	if published == nil || record.Plan == nil {
		return nil
	}
	encoded, err := json.Marshal(record)
	// The watch lags behind a write. After that, a difference is someone else's edit.
	text := string(encoded)
	if err != nil || text == m.written && (text == published.Text || time.Since(m.writtenAt) < watchLag) {
		return err
	}
	annotations := map[string]string{names.MovesAnnotation: text}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
	if err != nil {
		return err
	}
	object := &corev1.ConfigMap{}
	object.Namespace, object.Name = published.Key.Namespace, published.Key.Name
	if err := m.api.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("recording the moves in the ConfigMap %s: %w", published.Key, err)
	}
	m.written, m.writtenAt = text, time.Now()
	return nil
}

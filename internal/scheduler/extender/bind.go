package extender

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const (
	// apiTimeout limits each call. It is shorter than the chart's timeout for the extender.
	apiTimeout = 10 * time.Second
	// bindOutcomeTime is when a bind can no longer succeed. The API server ends a request after a minute.
	bindOutcomeTime          = 70 * time.Second
	reservationCheckInterval = 5 * time.Second
)

func (e *Extender) bind(ctx context.Context, args extenderv1.ExtenderBindingArgs) (extenderv1.ExtenderBindingResult, error) {
	if args.PodName == "" || args.PodNamespace == "" || args.Node == "" {
		return extenderv1.ExtenderBindingResult{}, errors.New("the request needs PodName, PodNamespace and Node")
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := e.bindPod(ctx, args); err != nil {
		slog.Info("bind failed", "pod", args.PodNamespace+"/"+args.PodName, "node", args.Node, "error", err)
		return extenderv1.ExtenderBindingResult{Error: names.MessagePrefix + err.Error()}, nil
	}
	return extenderv1.ExtenderBindingResult{}, nil
}

func (e *Extender) bindPod(ctx context.Context, args extenderv1.ExtenderBindingArgs) error {
	pod, offer, err := e.podToBind(ctx, args)
	if err != nil {
		return err
	}
	if !e.places(pod) {
		return e.writeBinding(ctx, pod, &cluster.Grant{Node: args.Node})
	}
	if err := e.Ready(); err != nil {
		return err
	}
	// Reservations are in one extender's memory, so a second must not bind meanwhile.
	if leader := e.config.Leader; leader != nil && leader() != e.config.Host {
		return fmt.Errorf("the extender on %s does not bind while the scheduler's lease names the host %q", e.config.Host, leader())
	}
	request, err := e.state.Request(pod, e.config.Defaults, e.attempts.turnedAway(pod))
	if err != nil {
		return err
	}
	grant, err := e.state.Reserve(pod, args.Node, request, offer)
	if err != nil {
		return err
	}
	last := e.attempts.get(pod.UID)
	if err := e.writeBinding(ctx, pod, grant); err != nil {
		if rejected(err) {
			e.state.Cancel(grant)
		}
		return err
	}
	if last != nil && last.waitedForLinks {
		e.metrics.waits.Observe(time.Since(last.turnedAway).Seconds())
	}
	e.announce(pod, grant)
	return nil
}

// podToBind returns the pod, which the call does not carry, and what it was offered, if anything.
func (e *Extender) podToBind(ctx context.Context, args extenderv1.ExtenderBindingArgs) (*corev1.Pod, cluster.Offer, error) {
	if last := e.attempts.get(args.PodUID); last != nil && !last.inherited && last.pod.Name == args.PodName && last.pod.Namespace == args.PodNamespace {
		return last.pod, last.offer(args.Node), nil
	}
	pod := &corev1.Pod{}
	if err := e.api.Client.Get(ctx, types.NamespacedName{Namespace: args.PodNamespace, Name: args.PodName}, pod); err != nil {
		return nil, cluster.Offer{}, fmt.Errorf("reading the pod: %w", err)
	}
	if args.PodUID != "" && pod.UID != args.PodUID {
		return nil, cluster.Offer{}, errors.New("the pod has been replaced by another of the same name")
	}
	return pod, cluster.Offer{}, nil
}

// writeBinding sets the node and the promise in one write, so that no kubelet sees the one without the other.
func (e *Extender) writeBinding(ctx context.Context, pod *corev1.Pod, grant *cluster.Grant) error {
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: grant.Node},
	}
	if grant.Topology != nil {
		binding.Annotations = map[string]string{
			names.GPUsAnnotation:    strings.Join(grant.Topology.UUIDs(grant.GPUs), ","),
			names.QualityAnnotation: grant.Quality.String(),
		}
	}
	if err := e.api.Client.SubResource("binding").Create(ctx, podReference(pod), binding); err != nil {
		return fmt.Errorf("writing the binding: %w", err)
	}
	return nil
}

// podReference names a pod for a call that may write to its argument.
func podReference(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
}

// rejected reports whether a write has surely not happened. One that timed out or met a server fault may have.
func rejected(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code < http.StatusInternalServerError
}

func (e *Extender) announce(pod *corev1.Pod, grant *cluster.Grant) {
	if grant.Topology == nil {
		e.metrics.placements.WithLabelValues("unknown", string(grant.Policy)).Inc()
		return
	}
	e.metrics.placements.WithLabelValues(grant.Quality.String(), string(grant.Policy)).Inc()
	message := fmt.Sprintf("Assigned %s on %s", describe.Set(grant.Topology, grant.GPUs), grant.Node)
	if grant.Quality == topology.Split {
		e.api.Events.Event(pod, corev1.EventTypeWarning, names.ReasonSplit,
			message+". Multi-GPU training may be slow; the annotation "+names.PolicyAnnotation+"=require makes a pod wait for NVLinked GPUs instead")
		return
	}
	e.api.Events.Event(pod, corev1.EventTypeNormal, names.ReasonAssigned, message)
}

// expireReservations settles binds whose outcome the cache has not shown. It asks the API server
// first, because a cache that is far behind must not cause a second promise of the same GPUs.
func (e *Extender) expireReservations(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	before := time.Now().Add(-bindOutcomeTime)
	for uid, name := range e.state.Overdue(before) {
		pod := &corev1.Pod{}
		err := e.api.Client.Get(ctx, name, pod)
		switch {
		case err != nil && !apierrors.IsNotFound(err):
			slog.Warn("checking on a bind", "pod", name, "error", err)
		case pod.UID != uid || !gpupod.Live(pod):
			e.state.Expire(uid, before)
		}
	}
}

package deviceplugin

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/ledger"
)

// These are the times for a last look, after [ledger.Patience]. With both, a call still takes under two seconds.
const (
	lastListingTime = 200 * time.Millisecond
	readPodsTime    = 700 * time.Millisecond
)

const useScheduler = "create it again with schedulerName " + names.Project + " and without nodeName"

// unlinked says in words what a suspect would run on, or returns "" if that is linked.
type unlinked func(ledger.Suspect) string

// forAny reports whether any suspect of the admission would run without links.
func (runsOn unlinked) forAny(a ledger.Admission) bool {
	return slices.ContainsFunc(a.Suspects, func(suspect ledger.Suspect) bool { return runsOn(suspect) != "" })
}

// identify works out which pod a preference call is for, and keeps that for the Allocate that follows. It asks the
// API server if the pod is in doubt and may have several GPUs, or if splits says that it would get unlinked ones.
func (s *Server) identify(ctx context.Context, call ledger.Call, splits func(ledger.Admission) bool) ledger.Admission {
	call.Listing = s.Lister.ForAdmission(ctx)
	a := s.Ledger.Identify(ctx, call)
	s.Ledger.ForgetStopped(s.PodsWithProcesses)
	mayHaveSeveral := func(suspect ledger.Suspect) bool { return suspect.Pod == nil || gpupod.GPUs(suspect.Pod) > 1 }
	doubtMatters := !a.Certain && slices.ContainsFunc(a.Suspects, mayHaveSeveral)
	if doubtMatters || splits(a) {
		a = s.withFreshPods(ctx, a)
	}
	s.Ledger.Expect(a)
	return a
}

// withFreshPods looks at a call again with the pods that the API server has now, since the watch may be behind.
func (s *Server) withFreshPods(ctx context.Context, a ledger.Admission) ledger.Admission {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readPodsTime)
	defer cancel()
	pods, err := s.ReadPods(ctx)
	if err != nil {
		slog.Warn("cannot ask the API server which pod is being admitted", "error", err)
		return a
	}
	return s.Ledger.ReconsiderWith(a, pods)
}

// awaitAdmission returns the admission of an Allocate. Before an unlinked set it asks the API server, even if the pod
// seems certain: the watch may show an earlier pod of the same name. It asks the kubelet only if the pod would still
// be refused.
func (s *Server) awaitAdmission(ctx context.Context, ids []string, runsOn unlinked) ledger.Admission {
	a := s.Ledger.AwaitAllocate(ctx, ids, s.Aligned())
	s.Changes.Await(ctx, func() bool { return s.LastNode() != nil || s.wouldSplit(a, runsOn) == "" })
	s.Ledger.ForgetStopped(s.PodsWithProcesses)
	if a.Call.Pods == nil && runsOn.forAny(a) {
		a = s.withFreshPods(ctx, a)
	}
	if a.Call.Listing == nil && s.wouldSplit(a, runsOn) != "" {
		// If a pod has just ended, this listing makes the kubelet forget the allocation. The ledger does not forget
		// it, so that does less harm than to fail the wrong pod.
		listing, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastListingTime)
		defer cancel()
		a.Call.Listing = s.Lister.ForAdmission(listing)
		a = s.Ledger.Reconsider(a.Call)
	}
	return a
}

// wouldSplit says what a pod that may be require would run on, or returns "" if no such pod can start without links.
func (s *Server) wouldSplit(a ledger.Admission, runsOn unlinked) string {
	for _, suspect := range a.Suspects {
		text := runsOn(suspect)
		if text != "" && s.mayRequireLinks(suspect.Pod) {
			return text
		}
	}
	return ""
}

// checkRequire returns the error that fails the pod, if it may be a require pod that would start without links.
func (s *Server) checkRequire(a ledger.Admission, runsOn unlinked) error {
	text := s.wouldSplit(a, runsOn)
	switch {
	case text == "":
		return nil
	case a.Certain && s.requiresLinked(a.Pod):
		return s.refuse(a.Pod, "the pod's policy is require, but it would run on %s; %s", text, useScheduler)
	}
	s.Events.Warn(names.ReasonRefused, "Refused a pod whose policy could not be read in time, and which would "+
		"have run on "+text+". The plugin's log says whether the kubelet or the API server did not answer")
	return s.refuse(nil, "the pod would run on %s, and the plugin could not rule out in time that its policy is "+
		"require; create the pod again", text)
}

// unlinkedWith is what a suspect runs on with these whole GPUs.
func (s *Server) unlinkedWith(uuids []string) unlinked {
	return func(suspect ledger.Suspect) string {
		now := s.GPUs()
		all := now.Set(uuids...) | now.Set(suspect.Holder.GPUs...)
		if now.Topology.Linked(all) {
			return ""
		}
		return describe.Set(now.Topology, all)
	}
}

// neverLinked is what a suspect runs on with these slices or replicas.
func neverLinked(ids []string) unlinked {
	return func(suspect ledger.Suspect) string {
		isOther := func(id string) bool { return !slices.Contains(ids, id) }
		several := len(ids) > 1 || slices.ContainsFunc(suspect.Holder.GPUs, isOther)
		if several || suspect.Pod != nil && gpupod.GPUs(suspect.Pod) > 1 {
			return "MIG slices or replicas, which are never linked"
		}
		return ""
	}
}

// mayRequireLinks reports whether the pod's policy is require, or could be by what the plugin has not seen:
// the pod itself, if that is nil, or the Node's label.
func (s *Server) mayRequireLinks(pod *corev1.Pod) bool {
	if pod == nil {
		return true
	}
	if s.LastNode() == nil {
		return s.policyOn(pod, names.Require) == names.Require
	}
	return s.requiresLinked(pod)
}

// requiresLinked reports whether the pod's policy is known to be require.
func (s *Server) requiresLinked(pod *corev1.Pod) bool {
	var label names.Policy
	if node := s.LastNode(); node != nil {
		label = names.Policy(node.Labels[names.PolicyLabel])
	}
	return s.policyOn(pod, label) == names.Require
}

// policyOn returns the pod's policy on a node with the given label, or "" if it is mistyped.
// The extender turns such a pod away, and one that bypassed it is not worth failing for good.
func (s *Server) policyOn(pod *corev1.Pod, label names.Policy) names.Policy {
	request, _ := gpupod.Request(pod, s.DefaultPolicy)
	if request.Policy == "" && pod.Annotations[names.PolicyAnnotation] != "" {
		return ""
	}
	policy, _ := request.PolicyOn(label)
	return policy
}

package extender

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/placement"
)

// The cache keeps too little of a pod to evict it wisely. Evictions are rare, so they read what
// they need, from the API server's own cache.
func fromWatchCache() *client.ListOptions {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}

func (e *Extender) podsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := e.api.Client.List(ctx, &list, fromWatchCache(), client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods on %s: %w", node, err)
	}
	var pods []*corev1.Pod
	for _, pod := range list.Items {
		if gpupod.Live(&pod) {
			pods = append(pods, &pod)
		}
	}
	// Among equal victims, the first goes: the youngest, which loses least work.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), strings.Compare(string(a.UID), string(b.UID)))
	})
	return pods, nil
}

func (e *Extender) budgets(ctx context.Context) ([]policyv1.PodDisruptionBudget, error) {
	var list policyv1.PodDisruptionBudgetList
	if err := e.api.Client.List(ctx, &list, fromWatchCache()); err != nil {
		return nil, fmt.Errorf("listing disruption budgets: %w", err)
	}
	return list.Items, nil
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

// mayEvict reports whether the extender may pick victim for pod. A pod that the other needs beside it would die in vain.
func mayEvict(pod, victim *corev1.Pod) bool {
	if schedulinghelper.PodPriority(victim) >= schedulinghelper.PodPriority(pod) || gpupod.Protected(victim) {
		return false
	}
	affinity := pod.Spec.Affinity
	return affinity == nil || affinity.PodAffinity == nil || !slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		func(term corev1.PodAffinityTerm) bool { return selects(term.LabelSelector, victim) })
}

// evictionOf describes the pods that may be evicted from a node, in their order.
func (e *Extender) evictionOf(node string, pods []*corev1.Pod, budgets []policyv1.PodDisruptionBudget) placement.Eviction {
	var eviction placement.Eviction
	for _, budget := range budgets {
		eviction.Allowed = append(eviction.Allowed, int(budget.Status.DisruptionsAllowed))
	}
	assignments := e.state.Assignments(node)
	for _, pod := range pods {
		tenant := placement.Tenant{Priority: schedulinghelper.PodPriority(pod)}
		// The GPUs of a terminating pod are part of the node's prospect already, unless they are held for another.
		if pod.DeletionTimestamp == nil {
			tenant.GPUs = assignments[pod.UID].GPUs
			for k, budget := range budgets {
				if budget.Namespace == pod.Namespace && selects(budget.Spec.Selector, pod) {
					tenant.Budgets = append(tenant.Budgets, k)
				}
			}
		}
		eviction.Tenants = append(eviction.Tenants, tenant)
	}
	return eviction
}

func pick(pods []*corev1.Pod, indexes []int) (picked []*corev1.Pod) {
	for _, i := range indexes {
		picked = append(picked, pods[i])
	}
	return picked
}

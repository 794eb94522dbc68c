package kueue

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func runtimeClass(name string) lab.PodOption {
	return func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = &name }
}

func TestAReviewChangesNothing(t *testing.T) {
	withRig(t, (*rig).addQueue, func(r *rig) {
		r.create(&nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "known"}})
		r.Add(fixture.Pod("pod", 4))
		r.settle()
		before := r.Snapshot()
		r.Observe(func() { t.Error("the cluster's cache has changed") })

		ofPod := queued(1, 4)
		ofPod.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", UID: "pod"}}
		patched := 0
		for _, w := range []*workload{
			ofPod, queued(2, 4), queued(1, 2, lab.WithPolicy(names.Require)), queued(1, 4, runtimeClass("known")),
			queued(1, 4, runtimeClass("unknown")), queued(1<<40, 4), queued(-1, 4), queued(1, 1<<40),
		} {
			patched += len(r.review(w).Patches)
		}
		looks := r.snapshots.Load()
		r.pass(time.Hour)

		if patched != 4 {
			t.Errorf("%d reviews got as far as a patch, want 4", patched)
		}
		if calls := r.takeCalls(); calls != nil {
			t.Errorf("the reviews have led to the calls %q", calls)
		}
		if r.snapshots.Load() != looks {
			t.Error("the reviews have led to a pass")
		}
		kept, err := r.bridge.workloads(t.Context())
		after := r.Snapshot()
		if err != nil || len(kept) > 0 || !slices.Equal(before.Nodes, after.Nodes) || after.Pending.Get("job") != nil {
			t.Errorf("the caches have changed: %v, %v", kept, err)
		}
		// A count that a review had asked for would show now.
		r.Observe(r.bridge.requestPasses)
		r.submit(queued(1, 3))
		r.wantCounts("islands", "auto-3=2")
	})
}

func TestTheWorkOnAnInvalidWorkloadIsBounded(t *testing.T) {
	withRig(t, (*rig).addQueue, func(r *rig) {
		for podSets, want := range map[int]int{maxPodSets: maxPodSets, maxPodSets + 1: 0} {
			w := queued(0, 2, lab.WithPolicy(names.Require))
			w.Spec.PodSets = slices.Repeat(w.Spec.PodSets, podSets)
			w.Spec.PodSets[0].Count = 1
			if got := len(r.review(w).Patches); got != want {
				t.Errorf("%d of %d pod sets ask for sets", got, podSets)
			}
		}
		if got := r.reviewJSON([]byte(`{"spec": 1}`)); got.Allowed || got.Result.Code != http.StatusBadRequest {
			t.Errorf("what is no Workload gets %+v", got)
		}
	})
}

// The API server has not set the time of creation when it calls the webhook.
func TestANewWorkloadHasItsWholeWaitAhead(t *testing.T) {
	withRig(t, (*rig).addQueue, func(r *rig) {
		for maxWait, want := range map[string]int{"": 1, "10m": 1, "0s": 0} {
			w := queued(1, 4, lab.Annotated(names.MaxWaitAnnotation, maxWait))
			w.CreationTimestamp = metav1.Time{}
			if got := r.review(w).Patches; len(got) != want {
				t.Errorf("with the max-wait %q the patch is %v", maxWait, got)
			}
		}
	})
}

func TestTheWebhookLeavesAWorkloadThatNoLongerWaits(t *testing.T) {
	withRig(t, (*rig).addQueue, func(r *rig) {
		for _, condition := range []string{"QuotaReserved", "Finished"} {
			w := queued(1, 4)
			w.Status.Conditions = []metav1.Condition{{Type: condition, Status: metav1.ConditionTrue}}
			if got := r.review(w); !got.Allowed || got.Patches != nil {
				t.Errorf("%s: got %+v", condition, got)
			}
		}
	})
}

func TestOtherOverheadIsKept(t *testing.T) {
	withRig(t, (*rig).addQueue, func(r *rig) {
		w := queued(1, 4, runtimeClass("heavy"))
		if got := r.review(w); !got.Allowed || !strings.Contains(fmt.Sprint(got.Warnings), `"heavy" not found`) {
			t.Errorf("without its runtime class, a Workload gets %+v", got)
		}
		r.create(parse[nodev1.RuntimeClass](t, "{metadata: {name: heavy}, overhead: {podFixed: {cpu: 1}}}"))
		r.settle()
		r.wantOverhead(r.submit(w), "cpu=1 auto-4=1")
		r.switchOff(true)
		r.wantOverhead(w, "cpu=1")
		r.switchOff(false)

		own := queued(1, 2, runtimeClass("heavy"))
		own.Name = "own"
		own.Spec.PodSets[0].Template.Spec.Overhead = *parse[corev1.ResourceList](t, "{cpu: 2}")
		r.wantOverhead(r.submit(own), "cpu=2 auto-2=1")
	})
}

func TestWhichFlavorsCount(t *testing.T) {
	const hosts = "topologyName: hosts"
	for name, c := range map[string]struct {
		queue, quota, flavor string
		want                 string
	}{
		"just enough quota":     {"", "nominalQuota: 8", hosts, "auto-4=1"},
		"too little quota":      {"", "nominalQuota: 7", hosts, ""},
		"no topology":           {"", "nominalQuota: 8", "", ""},
		"it may borrow":         {"cohortName: c", "nominalQuota: 0", hosts, "auto-4=1"},
		"it may borrow enough":  {"cohortName: c", "nominalQuota: 4, borrowingLimit: 4", hosts, "auto-4=1"},
		"it may borrow too few": {"cohortName: c", "nominalQuota: 4, borrowingLimit: 3", hosts, ""},
		"no linked nodes":       {"", "nominalQuota: 8", hosts + ", nodeLabels: {leaf: p}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) { r.addQueueWith(c.queue, c.quota, c.flavor) }, func(r *rig) {
				r.wantOverhead(r.submit(queued(2, 4)), c.want)
			})
		})
	}
}

func TestOnlyAutoNeedsOneFlavorWithTheQuotaForAllPodSets(t *testing.T) {
	addQueue := func(r *rig) { r.addQueueWith("", "nominalQuota: 4", "topologyName: hosts") }
	withRig(t, addQueue, func(r *rig) {
		for policy, want := range map[names.Policy]int{names.Require: 2, names.Auto: 0} {
			w := queued(1, 4, lab.WithPolicy(policy))
			w.Spec.PodSets = slices.Repeat(w.Spec.PodSets, 2)
			if got := len(r.review(w).Patches); got != want {
				t.Errorf("%s: %d pod sets ask for sets, want %d", policy, got, want)
			}
		}
		// Kueue would give this pod set another flavor, whose nodes may have another policy.
		r.wantOverhead(r.submit(queued(2, 4, lab.WithPolicy(names.Require))), "")
	})
}

package explain

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// refusedAgo has kube-scheduler find no node for the pod.
func refusedAgo(ago time.Duration) lab.PodOption {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "no room", LastTransitionTime: metav1.NewTime(time.Now().Add(-ago)),
		}}
	}
}

func TestWhoWaitsBesideIdleGPUs(t *testing.T) {
	old := refusedAgo(time.Hour)
	web := fixture.OwnedBy("ReplicaSet", "web")
	elsewhere := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "other"} }
	gated := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }
	untried := func(pod *corev1.Pod) {
		pod.Spec.SchedulerName = "typo"
		pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Hour))
	}
	for name, test := range map[string]struct {
		pods []client.Object
		want []string
	}{
		"a node has enough": {
			[]client.Object{fixture.Pod("pod", 4, old)},
			[]string{"pod x1 idle=7 [a] down=false: no room"},
		},
		"they are scattered": {
			[]client.Object{fixture.Pod("pod", 6, old)},
			[]string{"pod x1 idle=7 [] down=false: no room"},
		},
		"no scheduler has its name": {
			[]client.Object{fixture.Pod("pod", 1, untried)},
			[]string{"pod x1 idle=7 [a b] down=false: the scheduler typo has not tried it"},
		},
		"a service is down": {
			[]client.Object{fixture.Pod("web-1", 4, web, refusedAgo(time.Minute)), fixture.Pod("web-2", 4, web, old)},
			[]string{"web-2 x2 idle=7 [a] down=true: no room"},
		},
		"a service has a replica": {
			[]client.Object{fixture.Pod("web-1", 4, web, old), fixture.At("b5", web)},
			[]string{"web-1 x1 idle=6 [a] down=false: no room"},
		},
		"its last replica terminates": {
			[]client.Object{fixture.Pod("web-1", 4, web, old), fixture.At("b5", web, fixture.Terminating, finalized)},
			[]string{"web-1 x1 idle=6 [a] down=true: no room"},
		},
		"too few are idle":     {[]client.Object{fixture.Pod("pod", 8, old)}, nil},
		"it has just come":     {[]client.Object{fixture.Pod("pod", 4, refusedAgo(time.Second))}, nil},
		"it wants other nodes": {[]client.Object{fixture.Pod("pod", 1, old, elsewhere)}, nil},
		"a gate holds it":      {[]client.Object{fixture.Pod("pod", 1, untried, gated)}, nil},
		"it asks for no GPU":   {[]client.Object{fixture.Pod("pod", 0, old)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, append(test.pods, fixture.At("a0123"), fixture.At("b01234"))...)
			s.addNode("a", "two-islands")
			s.addNode("b", "two-islands")
			c, err := Read(t.Context(), s, "")
			lab.Must(t, err)
			var got []string
			for _, stall := range c.Stalls() {
				got = append(got, fmt.Sprintf("%s x%d idle=%d %v down=%t: %s",
					stall.Pod.Name, stall.Waiting, stall.Idle, stall.Nodes, stall.Down, stall.Reason))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// finalized lets the fake API server hold a terminating pod.
func finalized(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/keep"} }

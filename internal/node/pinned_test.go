package node

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestAPodThatKueuePinnedKeepsRequireAtAdmission(t *testing.T) {
	for name, setPolicy := range map[string]func(*rig){
		"by the node": func(r *rig) { r.labelNodeRequire() },
		"by default":  func(r *rig) { r.server.DefaultPolicy = names.Require },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				setPolicy(r)
				pinned := func(pod *corev1.Pod) {
					pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "node"}
				}
				r.list(r.bind("pod", 2, pinned, lab.Annotated(names.KueueWorkloadAnnotation, "job")), 0)
				wantRefusal(t, r.offer(splitPair), isRequire)
			})
		})
	}
}

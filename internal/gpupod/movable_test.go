package gpupod_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/test/fixture"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestWhichJobsIgnoreAnEviction(t *testing.T) {
	const ignore = `{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}`
	for rules, want := range map[string]bool{
		"":     false,
		ignore: true,
		`{action: Count, onPodConditions: [{type: DisruptionTarget, status: "True"}]}, ` + ignore: false,
		"{action: FailJob, onExitCodes: {operator: In, values: [42]}}, " + ignore:                 true,
		"{action: FailJob, onExitCodes: {operator: In, values: [143]}}, " + ignore:                false,
		"{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}, " + ignore:              false,
		ignore + ", {action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}":              true,
	} {
		var job batchv1.Job
		lab.Must(t, yaml.Unmarshal([]byte("spec: {podFailurePolicy: {rules: ["+rules+"]}}"), &job))
		if gpupod.IgnoresEvictions(&job) != want {
			t.Errorf("with the rules %s, it does not say %v", rules, want)
		}
	}
}

func TestAPodWhoseTemplateNamesItsNodeIsNotMovable(t *testing.T) {
	for field, want := range map[string]bool{"containers": true, "nodeName": false} {
		pod := fixture.Holder("pod", "node", []int{0}, fixture.Replica("web"))
		pod.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: "kube-controller-manager", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:` + field + `":{}}}`)},
		}
		if gpupod.Read(pod).Movable != want {
			t.Errorf("where its controller wrote %s, it does not say %v", field, want)
		}
	}
}

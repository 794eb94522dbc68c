package parity

import (
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// queueName is that of the example's LocalQueue.
const queueName = "gpus"

// addQueue creates the example's queue under plain quota, which needs none of the chart's values.
func (s *Stage) addQueue() {
	s.T.Helper()
	objects, err := lab.ReadManifests(filepath.Join(s.cluster.Root, "examples", "kueue", "queue.yaml"))
	s.must(err)
	for _, object := range objects {
		if object.GetKind() == "ResourceFlavor" {
			unstructured.RemoveNestedField(object.Object, "spec")
		}
		if object.GetKind() != "Topology" {
			s.ensure(object)
		}
	}
	s.kubectl("wait", "--for=condition=Active", "localqueue/"+queueName)
}

package gpupod_test

import (
	"slices"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/garble"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func FuzzAnnotation(f *testing.F) {
	keys := []string{
		names.PolicyAnnotation, names.MaxWaitAnnotation, names.RDMAAnnotation, names.PackingAnnotation,
		names.MovableAnnotation, names.GroupSizeAnnotation, names.GroupWithinAnnotation, names.GangPerAnnotation,
		names.LeaderWorkerSizeAnnotation, names.KueueGroupSizeAnnotation, names.DoNotDisruptAnnotation,
	}
	values := []string{"require", "1h30m", "roce", "true", "16", "leaf", "replicated-job"}
	for i, value := range slices.Concat(values, garble.Texts(values, 200)) {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, key uint8, value string) {
		annotated := lab.Annotated(keys[int(key)%len(keys)], value)
		pod := gpupod.Read(lab.Pod("pod", 4, lab.InGang("gang", 2), annotated))
		const longestReason = 1000 // it is written to the pod's status
		if pod.GPUs != 4 || pod.MaxWait.Limit < 0 || len(pod.Invalid) > longestReason {
			t.Errorf("it reads as %+v", pod)
		}
		if pod.Invalid == "" && pod.Gang != nil && pod.Gang.Size > names.MaxGangSize {
			t.Errorf("its gang is %+v", pod.Gang)
		}
	})
}

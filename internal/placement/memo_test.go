package placement

import (
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

func TestAnEarlierCycleChangesNoVerdict(t *testing.T) {
	s := snapshot.Snapshot{Settings: snapshot.DefaultSettings}.WithNodes(map[string]*snapshot.Node{
		"halves": snapshot.NewNode(snapshot.Node{Name: "halves", Devices: node("two-islands", 0, 1, 4, 5)}),
		"empty":  snapshot.NewNode(snapshot.Node{Name: "empty", Devices: node("dgx1-v100")}),
	})
	memo := &Memo{}
	pods := []*snapshot.Pod{
		{Request: snapshot.Request{GPUs: 4}},
		{Request: snapshot.Request{GPUs: 4}, Invalid: "annotation"},
		{Request: snapshot.Request{GPUs: 4, Policy: names.Prefer}},
		{Request: snapshot.Request{GPUs: 2, Group: "job"}},
	}
	for gpus := range maxMemoRequests {
		pods = append(pods, &snapshot.Pod{Request: snapshot.Request{GPUs: 1 + gpus}})
	}
	for _, pod := range pods {
		for range 2 {
			cycle := NewCycle(&s, pod)
			cycle.Memo = memo
			for i, got := range cycle.Verdicts(s.Nodes) {
				if want := cycle.Fit(s.Nodes[i].Devices); *got != want {
					t.Errorf("%+v on %s gets %+v, want %+v", pod.Request, s.Nodes[i].Name, *got, want)
				}
			}
		}
	}
	if len(memo.tables) > maxMemoRequests {
		t.Errorf("the memo has %d requests", len(memo.tables))
	}
}

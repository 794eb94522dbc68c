package placement

import (
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

func TestAnEarlierCycleChangesNoVerdict(t *testing.T) {
	s := Snapshot{Settings: DefaultSettings, Memo: &Memo{}}.WithNodes(map[string]*Node{
		"halves": NewNode(Node{Name: "halves", Devices: node("two-islands", 0, 1, 4, 5)}),
		"empty":  NewNode(Node{Name: "empty", Devices: node("dgx1-v100")}),
	})
	pods := []*Pod{
		{Request: Request{GPUs: 4}},
		{Request: Request{GPUs: 4}, Invalid: "annotation"},
		{Request: Request{GPUs: 4, Policy: names.Prefer}},
		{Request: Request{GPUs: 2, Group: "job"}},
	}
	for gpus := range maxMemoRequests {
		pods = append(pods, &Pod{Request: Request{GPUs: 1 + gpus}})
	}
	for _, pod := range pods {
		for range 2 {
			cycle := s.Cycle(pod)
			for i, got := range cycle.Verdicts(s.Nodes) {
				if want := cycle.Fit(s.Nodes[i].Devices); *got != want {
					t.Errorf("%+v on %s gets %+v, want %+v", pod.Request, s.Nodes[i].Name, *got, want)
				}
			}
		}
	}
	if len(s.Memo.tables) > maxMemoRequests {
		t.Errorf("the memo has %d requests", len(s.Memo.tables))
	}
}

package placement

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// located has a domain, a leaf and a spine, written as "domain/leaf/spine".
type located struct {
	snapshot.Devices
	at     string
	member bool
}

func at(d snapshot.Devices, where string) located     { return located{d, where, false} }
func member(d snapshot.Devices, where string) located { return located{d, where, true} }

func TestWhereAMemberGoes(t *testing.T) {
	empty, half := node("two-islands"), node("two-islands", 0, 1, 2, 3)
	full := node("two-islands", 0, 1, 2, 3, 4, 5, 6, 7)
	for name, test := range map[string]struct {
		waiting int
		nodes   []located
		want    []int
	}{
		"the same node": {
			1, []located{at(half, "d/a/x"), member(empty, "d/a/x")}, []int{1},
		},
		"the same domain": {
			1, []located{member(full, "d/a/x"), at(half, "e/a/x"), at(empty, "d/b/x")}, []int{2},
		},
		"the same leaf": {
			1, []located{member(full, "/a/x"), at(half, "/b/x"), at(empty, "/a/x")}, []int{2},
		},
		"the same spine": {
			1, []located{member(full, "/a/x"), at(half, "/a/y"), at(empty, "/b/x")}, []int{2},
		},
		"no label is no place": {
			1, []located{member(full, "//"), at(half, "/a/x"), at(empty, "//")}, []int{1},
		},
		"quality comes first": {
			1, []located{member(node("two-islands", 0, 1, 4, 5), "/a/x"), at(empty, "/b/y")}, []int{1},
		},
		"then the least loss": {
			1, []located{member(full, "/a/x"), at(empty, "/a/x"), at(half, "/a/x")}, []int{2},
		},
		"room for the next": {
			2, []located{member(full, "/a/x"), at(empty, "/a/x"), at(half, "/a/x")}, []int{1},
		},
		"the first of three": {
			3, []located{at(empty, "/a/x"), at(half, "/b/x"), at(half, "/b/x"), at(half, "/b/x")}, []int{1, 2, 3},
		},
		"the first, so far": {
			1, []located{at(empty, "/a/x"), at(half, "/b/x"), at(half, "/b/x"), at(half, "/b/x")}, []int{1, 2, 3},
		},
		"a full domain": {
			1, []located{at(half, "d/a/x"), at(half, "/b/x"), at(half, "/b/x")}, []int{1, 2},
		},
		"room must be linked": {
			2,
			[]located{at(node("two-islands", 0), "/a/x"), at(node("pcie"), "/a/x"), at(half, "/b/x"), at(half, "/b/x")},
			[]int{2, 3},
		},
		"overflow together": {
			2, []located{member(full, "/a/x"), at(half, "/b/x"), at(half, "/c/x"), at(half, "/c/x")}, []int{2, 3},
		},
		"other plugins' nodes": {
			1, []located{
				member(full, "/a/x"), at(snapshot.Devices{}, "/b/x"), at(snapshot.Devices{}, "/a/x"),
				at(node("pcie"), "/a/x"),
			},
			[]int{2},
		},
	} {
		request := snapshot.Request{GPUs: 4, Policy: names.Prefer, Group: "g"}
		s := &snapshot.Snapshot{Settings: snapshot.Settings{LossWeight: snapshot.FullLossWeight}}
		for i := range test.waiting {
			id := snapshot.PodID(strconv.Itoa(i))
			s.Pending = s.Pending.With(id, &snapshot.Pending{Pod: &snapshot.Pod{ID: id, Request: request}})
		}
		for _, n := range test.nodes {
			where := strings.Split(n.at, "/")
			made := snapshot.Node{Name: strconv.Itoa(len(s.Nodes)), Devices: n.Devices}
			switches := [snapshot.MaxLevels]string{where[1], where[2]}
			made.Location = snapshot.Location{Domain: where[0], Switches: switches}
			if n.member {
				made.Holders = []snapshot.Holder{{Pod: &snapshot.Pod{ID: "bound", Request: request}}}
			}
			s.Nodes = append(s.Nodes, snapshot.NewNode(made))
		}
		var best []int
		cycle := NewCycle(s, s.Pending.Get("0").Pod)
		scores := cycle.Score(s.Nodes, cycle.Answer(s.Nodes))
		for i, score := range scores {
			if score == slices.Max(scores) {
				best = append(best, i)
			}
		}
		if !slices.Equal(best, test.want) {
			t.Errorf("%s: the scores are %v, want the best to be %v", name, scores, test.want)
		}
	}
}

func TestRDMANeedsAPort(t *testing.T) {
	roce := node("two-islands")
	roce.Ports = snapshot.Ports{Any: true, RoCE: true}
	for _, test := range []struct {
		node   snapshot.Devices
		fabric topology.Fabric
		want   Tier
	}{
		{roce, topology.AnyFabric, Linked}, {roce, topology.RoCE, Linked}, {roce, topology.InfiniBand, Refused},
		{node("two-islands"), topology.AnyFabric, Refused}, {snapshot.Devices{}, topology.AnyFabric, Refused},
		{snapshot.Devices{Ports: roce.Ports}, topology.RoCE, Unknown},
	} {
		request := snapshot.Request{GPUs: 2, RDMA: test.fabric}
		got, couldLink := Fit(test.node, request), CouldLink(test.node, request)
		if got.Tier != test.want || got.Unresolvable != (test.want == Refused) || couldLink != (test.want == Linked) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

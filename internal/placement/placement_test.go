package placement

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

func node(preset string, busy ...int) snapshot.Devices {
	t, _ := topology.Preset(preset)
	return snapshot.Devices{Allocator: allocator.New(t), Healthy: t.All(), Free: t.All() &^ topology.SetOf(busy...)}
}

func labelled(n snapshot.Devices, policy names.Policy) snapshot.Devices {
	n.Policy = policy
	return n
}

func TestFit(t *testing.T) {
	halves := node("two-islands", 0, 1, 4, 5)
	damaged := node("two-islands", 0, 4)
	damaged.Healthy = damaged.Free
	const toComeFree, cannotGive = "to come free", "cannot give"
	four, waits := snapshot.Request{GPUs: 4}, snapshot.Request{GPUs: 4, Linkable: true}
	with := func(r snapshot.Request, policy names.Policy) snapshot.Request {
		r.Policy = policy
		return r
	}
	expired, pinned, strictDefault := waits, waits, snapshot.Request{GPUs: 4, DefaultPolicy: names.Require}
	expired.FallenBack, pinned.Pinned = true, true
	one, two := snapshot.Request{GPUs: 1}, snapshot.Request{GPUs: 2}
	for name, test := range map[string]struct {
		node      snapshot.Devices
		request   snapshot.Request
		tier      Tier
		reason    string
		permanent bool
	}{
		"an island is free":           {node("two-islands", 0), with(four, names.Require), Linked, "", false},
		"auto waits":                  {halves, waits, Refused, toComeFree, false},
		"auto waits for another node": {node("pcie"), waits, Refused, cannotGive, true},
		"auto refuses connected too":  {node("dgx1-v100", 2, 3, 6, 7), waits, Refused, toComeFree, false},
		"this node is hope enough":    {halves, four, Refused, toComeFree, false},
		"auto with no hope":           {node("bridged-pairs"), four, Split, "", false},
		"auto after max-wait":         {halves, expired, Split, "", false},
		"auto takes a whole node":     {node("ring4"), waits, Connected, "", false},
		"all healthy is not all":      {damaged, snapshot.Request{GPUs: 6, Linkable: true}, Refused, cannotGive, true},
		"require outlasts max-wait":   {halves, with(expired, names.Require), Refused, toComeFree, false},
		"require on a whole node":     {node("ring4"), with(four, names.Require), Refused, cannotGive, true},
		"prefer":                      {halves, with(waits, names.Prefer), Split, "", false},

		"the pod outranks the node":     {labelled(halves, names.Require), with(four, names.Prefer), Split, "", false},
		"the node outranks the default": {labelled(halves, names.Prefer), strictDefault, Split, "", false},
		"the default applies last":      {halves, strictDefault, Refused, toComeFree, false},
		"pinned is prefer":              {halves, pinned, Split, "", false},
		"pinned, on a require node":     {labelled(halves, names.Require), pinned, Refused, toComeFree, false},
		"pinned, but says require":      {halves, with(pinned, names.Require), Refused, toComeFree, false},
		"a mistyped label":              {labelled(halves, "x"), two, Refused, `label: unknown policy "x"`, true},
		"a mistyped label, one GPU":     {labelled(halves, "x"), one, Linked, "", false},

		"too few free":    {halves, snapshot.Request{GPUs: 5}, Refused, "too few GPUs", false},
		"too few at all":  {halves, snapshot.Request{GPUs: 9}, Refused, "too few GPUs", true},
		"a fault":         {snapshot.Devices{Fault: "stopped"}, one, Refused, "stopped", true},
		"unknown, auto":   {snapshot.Devices{}, waits, Unknown, "", false},
		"unknown, strict": {snapshot.Devices{}, with(two, names.Require), Refused, "another device plugin", true},
		"unknown, single": {snapshot.Devices{}, with(one, names.Require), Linked, "", false},
		"slices, strict":  {snapshot.Devices{Shared: 1}, with(two, names.Require), Refused, "MIG slices", true},
	} {
		got := Fit(test.node, test.request)
		saysWhy := strings.Contains(got.Reason, test.reason) && (got.Reason == "") == (test.reason == "")
		if got.Tier != test.tier || got.Unresolvable != test.permanent || !saysWhy {
			t.Errorf("%s: got %+v, want %s, reason %q, permanent %v", name, got, test.tier, test.reason, test.permanent)
		}
	}
}

func TestAReasonDoesNotChangeWithTheFreeGPUs(t *testing.T) {
	request := snapshot.Request{GPUs: 4, Linkable: true}
	a := Fit(node("two-islands", 0, 4), request)
	b := Fit(node("two-islands", 1, 2, 7), request)
	if a.Reason != b.Reason {
		t.Errorf("kube-scheduler would retry at once: %q, then %q", a.Reason, b.Reason)
	}
}

func scores(size, lossWeight int, all ...snapshot.Devices) []int64 {
	s := &snapshot.Snapshot{Settings: snapshot.Settings{Policy: names.Prefer, LossWeight: lossWeight}}
	for _, devices := range all {
		s.Nodes = append(s.Nodes, snapshot.NewNode(snapshot.Node{Devices: devices}))
	}
	cycle := NewCycle(s, &snapshot.Pod{Request: snapshot.Request{GPUs: size}})
	return cycle.Score(s.Nodes, cycle.Answer(s.Nodes))
}

func TestTheBestNodeHasTheHighestScore(t *testing.T) {
	random, presets := rand.New(rand.NewPCG(1, 1)), []string{"two-islands", "dgx1-v100", "bridged-pairs", "pcie"}
	for range 200 {
		s := &snapshot.Snapshot{Settings: snapshot.Settings{Policy: names.Prefer, LossWeight: snapshot.FullLossWeight}}
		for i := range 6 {
			devices := node(presets[random.IntN(len(presets))], random.Perm(8)[:random.IntN(8)]...)
			s.Nodes = append(s.Nodes, snapshot.NewNode(snapshot.Node{Name: strconv.Itoa(i), Devices: devices}))
		}
		cycle := NewCycle(s, &snapshot.Pod{Request: snapshot.Request{GPUs: 1 + random.IntN(6)}})
		verdicts, want := cycle.Answer(s.Nodes), -1
		scores := cycle.Score(s.Nodes, verdicts)
		if slices.ContainsFunc(verdicts, (*Verdict).Fits) {
			want = slices.Index(scores, slices.Max(scores))
		}
		if got := cycle.Best(s.Nodes, verdicts); got != want {
			t.Fatalf("the best is %d, and the scores are %v", got, scores)
		}
	}
}

func TestScores(t *testing.T) {
	untouched, oneIsland := node("two-islands"), node("two-islands", 0, 1, 2, 3)
	tests := map[string]struct{ got, want []int64 }{
		"linked, connected, unknown, split": {
			scores(4, 100, node("hgx-h100"), node("ring4"), snapshot.Devices{}, node("pcie", 0)), []int64{10, 6, 3, 2},
		},
		"least loss, then the fuller node": {
			scores(4, 100, untouched, node("two-islands", 0), oneIsland, oneIsland), []int64{8, 9, 10, 10},
		},
		"loss outranks fullness": {
			scores(1, 100, node("pcie", 0), node("bridged-pairs", 0, 1, 2, 3, 4, 5)), []int64{10, 9},
		},
		"a single pod spares a broken island": {
			scores(1, 100, node("two-islands", 0, 4, 5, 6, 7), node("pcie", 0)), []int64{9, 10},
		},
		"the worst linked set still outranks the rest": {
			scores(2, 100, node("hgx-h100"), untouched, node("bridged-pairs"), oneIsland,
				node("bridged-pairs", 0), node("pcie")),
			[]int64{7, 7, 8, 9, 10, 2},
		},
		"an unknown node is as good as any for one GPU": {
			scores(1, 100, untouched, snapshot.Devices{}, node("pcie", 0)),
			[]int64{9, 10, 10},
		},
		"a lower weight drops small differences": {
			scores(4, 25, untouched, node("two-islands", 0), oneIsland),
			[]int64{9, 10, 10},
		},
		"no weight leaves only quality": {
			scores(4, 0, untouched, oneIsland, node("pcie")),
			[]int64{10, 10, 2},
		},
		"a refused node": {scores(4, 100, snapshot.Devices{Fault: "stopped"}), []int64{0}},
	}
	for name, test := range tests {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
	}
}

func TestRepeatedInitContainersChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		n, all := node("hgx-h100", random.Perm(8)[:random.IntN(4)]...), snapshot.Request{GPUs: 4}
		n.NUMA = snapshot.Alignment{Policy: names.NUMABestEffort, Scope: names.ScopeContainer}
		if random.IntN(2) == 0 {
			n.NUMA.Policy = names.NUMARestricted
		}
		var containers []snapshot.Container
		for range 40 {
			containers = append(containers, snapshot.Container{GPUs: 1 + random.IntN(4), PassesOn: true})
		}
		containers = append(containers, snapshot.Container{GPUs: 4})
		distinct := snapshot.Distinct(containers)
		all.Containers = snapshot.ContainersOf(containers)
		few := all
		few.Containers = snapshot.ContainersOf(distinct)
		if got, want := Fit(n, few), Fit(n, all); got != want || len(distinct) > 15 {
			t.Fatalf("%v gives %+v, and %v gives %+v", distinct, got, containers, want)
		}
	}
}

// The end-to-end tests check this model against a real kubelet.
func TestAlignment(t *testing.T) {
	bestEffort := snapshot.Alignment{Policy: names.NUMABestEffort, Scope: names.ScopeContainer}
	podScope := snapshot.Alignment{Policy: names.NUMABestEffort, Scope: names.ScopePod}
	restricted := snapshot.Alignment{Policy: names.NUMARestricted, Scope: names.ScopeContainer}
	initThenFour := []snapshot.Container{{GPUs: 1, PassesOn: true}, {GPUs: 4}}
	for name, test := range map[string]struct {
		numa       snapshot.Alignment
		busy       []int
		containers []snapshot.Container
		want       string
	}{
		"the lowest NUMA node with room": {bestEffort, []int{4, 5}, []snapshot.Container{{GPUs: 2}}, "0,1"},
		"without alignment, the fuller":  {snapshot.Alignment{}, []int{4, 5}, []snapshot.Container{{GPUs: 2}}, "6,7"},
		"each container by itself":       {bestEffort, []int{0, 1}, []snapshot.Container{{GPUs: 2}, {GPUs: 2}}, "2-5"},
		"the pod as a whole":             {podScope, []int{0, 1}, []snapshot.Container{{GPUs: 2}, {GPUs: 2}}, "4-7"},
		"init ties the next container":   {restricted, []int{0, 1}, initThenFour, "none"},
		"restricted allows what must be": {restricted, nil, []snapshot.Container{{GPUs: 8}}, "0-7"},
	} {
		n := node("hgx-h100", test.busy...)
		request := snapshot.Request{Containers: snapshot.ContainersOf(test.containers)}
		if n.NUMA = test.numa; test.numa.Policy == "" {
			n = node("two-islands", test.busy...)
		}
		for _, c := range test.containers {
			if !c.PassesOn {
				request.GPUs += c.GPUs
			}
		}
		if got := Fit(n, request); got.Choice.GPUs.String() != test.want {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}

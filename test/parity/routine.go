package parity

import "github.com/gpu-islands/gpu-islands/pkg/topology"

// The halves of a node, which on [Islands] are its islands, and the whole of it.
var (
	Left  = topology.SetOf(0, 1, 2, 3)
	Right = topology.SetOf(4, 5, 6, 7)
	Whole = Left | Right
)

// Placed workloads that take all linked GPUs of a [MixedFleet], for good or for now.
var (
	ServicesOnAllLinks = []Workload{
		Deployment("chat", 2, 4).At(Islands, Left, Right),
		Deployment("llm", 2, 4).At(NVSwitch, Left, Right),
	}
	JobsOnAllLinks = []Workload{
		Job("train", 2, 4).At(Islands, Left, Right),
		Job("pretrain", 1, 8).At(NVSwitch, Whole),
	}
)

// Routine is the everyday work of a platform team on a [MixedFleet], in which a wait for links could cause an outage.
// The scenarios that shorten no deadline come first, so that a site changes its extender less often.
var Routine = []Scenario{
	{
		Name:  "a Job and a replica behind services",
		Fleet: MixedFleet,
		Placed: []Workload{
			Deployment("chat", 1, 2).At(Islands, topology.SetOf(0, 1)),
			Notebooks("notebook", 1).At(Islands, topology.SetOf(4)),
			Deployment("llm", 2, 4).At(NVSwitch, Left, Right),
		},
		Act: func(s *Stage) {
			s.Submit(Job("tune", 1, 4))
			s.Scale("llm", 3)
		},
		StockStarts: map[string]int{"tune": 1, "llm": 1},
		Ours:        []Expectation{Promptly("tune", 1), Promptly("llm", 1)},
	},
	{
		Name:  "a rolling update while Jobs wait",
		Fleet: MixedFleet,
		Placed: []Workload{
			Job("train", 2, 4).At(Islands, Left, Right),
			Deployment("llm", 2, 4).At(NVSwitch, Left, Right),
		},
		Act: func(s *Stage) {
			s.Submit(Job("tune", 2, 4))
			s.Update("llm")
			s.AwaitStarted("llm", 2)
			s.Cancel("train")
		},
		StockStarts: map[string]int{"tune": 2, "llm": 2},
		// The Jobs end up linked only if they were still waiting throughout the update.
		Ours: []Expectation{Linked("llm", 2), On("llm", 2, NVSwitch), Linked("tune", 2)},
	},
	{
		Name:        "a sweep larger than the free GPUs",
		Fleet:       MixedFleet,
		Placed:      ServicesOnAllLinks,
		Act:         func(s *Stage) { s.Submit(IndexedJob("sweep", 5, 2).With(Brief)) },
		StockStarts: map[string]int{"sweep": 5},
		Ours:        []Expectation{Promptly("sweep", 4)},
	},
	{
		Name:   "notebooks beside an empty PCIe node",
		Fleet:  MixedFleet,
		Placed: []Workload{Deployment("chat", 1, 2).At(Islands, topology.SetOf(0, 1))},
		Act: func(s *Stage) {
			s.Submit(Notebooks("notebook", 4))
			s.Submit(Job("tune", 1, 4))
			s.Submit(Job("pretrain", 1, 8))
		},
		StockStarts: map[string]int{"notebook": 4, "tune": 1},
		Ours:        []Expectation{On("notebook", 4, PCIe), Linked("tune", 1), Linked("pretrain", 1)},
	},
	{
		Name:        "a drain",
		Fleet:       MixedFleet,
		Placed:      ServicesOnAllLinks,
		Act:         func(s *Stage) { s.Drain(NVSwitch) },
		StockStarts: map[string]int{"llm": 2},
		Ours:        []Expectation{Promptly("llm", 2)},
	},
	{
		Name:  "an urgent service beside free GPUs",
		Fleet: MixedFleet,
		Placed: []Workload{
			Deployment("llm", 1, 8).Guarded().At(NVSwitch, Whole),
			Job("scavenger", 2, 1).With(OfPriority(Low)).At(Islands, topology.SetOf(0), topology.SetOf(4)),
		},
		Act:         func(s *Stage) { s.Submit(Deployment("urgent", 1, 4).With(OfPriority(High))) },
		Shortened:   ServiceMaxWait,
		StockStarts: map[string]int{"urgent": 1},
		Ours:        []Expectation{AtDeadline("urgent", 1)},
	},
	{
		Name:        "a Job that Kueue has admitted",
		Fleet:       MixedFleet,
		Placed:      JobsOnAllLinks,
		Act:         func(s *Stage) { s.Submit(Job("queued", 1, 4).Queued()) },
		Shortened:   KueueMaxWait,
		StockStarts: map[string]int{"queued": 1},
		Ours:        []Expectation{AtDeadline("queued", 1)},
	},
}

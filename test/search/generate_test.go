package search

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// generator makes one story. Each story uses only some features, so that those meet often and hide behind no others.
type generator struct {
	*rand.Rand
	story
	dra, cpus, constraints, priorities, gangs bool
}

func generate(seed uint64) story {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.dra = g.oneIn(4)
	g.cpus = g.oneIn(3)
	g.constraints = g.oneIn(2)
	g.priorities = g.oneIn(2)
	g.gangs = g.oneIn(2)

	for range 1 + g.IntN(4) {
		g.addNode()
	}
	for range 2 + 2*len(g.Nodes) + g.IntN(4) {
		g.addWorkload()
	}
	g.addOutages()
	slices.SortStableFunc(g.Actions, func(a, b action) int { return cmp.Compare(a.At, b.At) })
	return g.story
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// within returns whole seconds, from one up to the limit.
func (g *generator) within(limit time.Duration) time.Duration {
	return time.Duration(1+g.Int64N(int64(limit/time.Second))) * time.Second
}

func (g *generator) addNode() {
	g.Nodes = append(g.Nodes, nodeSpec{
		Name:   fmt.Sprint("n", len(g.Nodes)),
		Preset: pick(g, "two-islands", "two-islands", "pcie", "pcie", "dgx1-v100", "hgx-h100", "bridged-pairs"),
		Zone:   pick(g, "east", "west"),
		DRA:    g.dra && !g.oneIn(3),
	})
}

func (g *generator) addWorkload() {
	kinds := []workloadKind{barePod, barePod, barePod, sweep, deployment, deployment, statefulSet}
	if g.gangs {
		kinds = append(kinds, declaredGang, inferredGang)
	}
	w := workloadSpec{
		Name:     fmt.Sprint("w", len(g.Workloads)),
		Kind:     pick(g, kinds...),
		At:       g.within(pick(g, 10*time.Second, 5*time.Minute, 30*time.Minute)),
		Replicas: 1,
		GPUs:     pick(g, 1, 1, 2, 2, 2, 3, 4, 4, 4, 8),
		Policy:   pick(g, "", "", "", "", "", "", require, prefer),
		Stops:    pick(g, 0, 2*time.Second, 25*time.Second, 90*time.Second),
		Claim:    pick(g, g.Nodes...).DRA,
	}
	if g.priorities {
		w.Priority = pick[int32](g, 0, 0, 10, 20)
	}
	if g.cpus {
		w.CPUs = pick(g, 0, 1, 2, 4, 6, 10)
	}
	if g.constraints {
		g.constrain(&w)
	}
	switch {
	case w.Kind.isService():
		g.makeService(&w)
	case w.Kind == barePod:
		g.makeBarePod(&w)
	default:
		g.makeJob(&w)
	}
	g.Workloads = append(g.Workloads, w)
}

func (g *generator) constrain(w *workloadSpec) {
	other := fmt.Sprint("w", g.IntN(len(g.Workloads)+1))
	switch g.IntN(12) {
	case 0:
		w.Zone = pick(g, g.Nodes...).Zone
	case 1:
		w.VolumeZone = pick(g, g.Nodes...).Zone
	case 2:
		w.Near = other
	case 3:
		w.Avoids = other
	case 4:
		w.Avoids = w.Name
	case 5:
		w.SpreadOver = pick(g, corev1.LabelHostname, corev1.LabelTopologyZone)
	}
}

func (g *generator) runTime() time.Duration {
	return g.within(pick(g, 5*time.Minute, time.Hour, 4*time.Hour, 4*time.Hour))
}

func (g *generator) makeBarePod(w *workloadSpec) {
	w.Runs = g.runTime()
	if w.CPUs > 0 && g.oneIn(4) {
		w.GPUs = 0
		w.Claim = false
		w.Policy = ""
	}
}

func (g *generator) makeJob(w *workloadSpec) {
	w.Runs = g.runTime()
	w.Replicas = 2 + g.IntN(2)
	w.Kueue = w.Kind == inferredGang && g.oneIn(3)
	if g.oneIn(5) {
		w.Deadline = 5 * time.Hour
	}
	if w.Kind.isGang() && g.oneIn(2) {
		g.Actions = append(g.Actions, action{w.At + g.within(30*time.Minute), deletePod, w.Name})
	}
}

func (g *generator) makeService(w *workloadSpec) {
	w.Replicas = 1 + g.IntN(3)
	w.Lag = pick(g, 0, 50*time.Millisecond, 2*time.Second)
	w.Surges = w.Kind == deployment && g.oneIn(3)
	w.Budget = pick(g, "", "0", "1")
	for range g.IntN(3) {
		at := w.At + g.within(40*time.Minute)
		g.Actions = append(g.Actions, action{at, pick(g, rollOut, rollOut, scaleUp, deletePod), w.Name})
	}
}

func (g *generator) addOutages() {
	if g.oneIn(3) {
		at := g.within(time.Hour)
		g.Actions = append(g.Actions, action{at, pick(g, drain, drain, loseNode), pick(g, g.Nodes...).Name})
	}
	// A restart follows a workload's arrival, so that it often falls into a short or a long wait.
	for range g.IntN(3) {
		at := pick(g, g.Workloads...).At + g.within(pick(g, time.Minute, time.Hour))
		g.Actions = append(g.Actions, action{At: at, Verb: restartExtender})
	}
}

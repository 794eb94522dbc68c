package search

import (
	"testing"
	"time"
)

// TestKnownStories plays reduced stories that have broken the promise, and that few seeds bring about.
func TestKnownStories(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	for name, known := range map[string]story{
		"a replacement takes no victim while its predecessor leaves": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "two-islands"}, {Name: "n1", Preset: "pcie"}},
			Workloads: []workloadSpec{
				{Name: "rolled", Kind: deployment, Replicas: 1, GPUs: 3, Priority: 20, Avoids: "rolled", Stops: 2 * s},
				{Name: "beside", Kind: deployment, At: 10 * s, Replicas: 1, GPUs: 4},
				{Name: "split", Kind: statefulSet, At: m, Replicas: 2, GPUs: 3},
			},
			Actions: []action{{5 * m, rollOut, "rolled"}},
		},
		"a gang whose affinity no pod meets comes to rest": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "pcie"}, {Name: "n1", Preset: "dgx1-v100"}},
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 2, GPUs: 8, Runs: h, Near: "absent"},
			},
		},
		"an inferred gang that its one zone cannot hold is placed pod by pod": {
			Nodes: []nodeSpec{
				{Name: "n0", Preset: "pcie", Zone: "west"},
				{Name: "n1", Preset: "two-islands", Zone: "west"},
				{Name: "n2", Preset: "two-islands", Zone: "east"},
			},
			Workloads: []workloadSpec{
				{Name: "gang", Kind: inferredGang, At: 6 * s, Replicas: 3, GPUs: 4, Runs: h, Near: "gang"},
				{Name: "long", Kind: barePod, At: 8 * s, Replicas: 1, GPUs: 4, Runs: 4 * h},
				{
					Name: "urgent", Kind: barePod, At: 45 * s, Replicas: 1, GPUs: 4, Priority: 10, Runs: 40 * m,
					VolumeZone: "west",
				},
				{Name: "apart", Kind: deployment, At: 370 * s, Replicas: 3, GPUs: 1, Priority: 20, Avoids: "apart"},
			},
			Actions: []action{{431 * s, deletePod, "gang"}},
		},
		"a gang waits quietly for a slow victim, and gets its GPUs": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "hgx-h100"}},
			Workloads: []workloadSpec{
				{Name: "quick", Kind: barePod, Replicas: 1, GPUs: 2, Runs: h},
				{Name: "slow", Kind: sweep, At: m, Replicas: 1, GPUs: 4, Runs: h, Stops: 90 * s},
				{Name: "gang", Kind: inferredGang, At: 2 * m, Replicas: 2, GPUs: 4, Priority: 20, Runs: h},
			},
		},
		"a gang keeps a node that is free at once while a slow victim leaves another": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "hgx-h100"}, {Name: "n1", Preset: "hgx-h100"}},
			Workloads: []workloadSpec{
				{Name: "quick", Kind: deployment, Replicas: 1, GPUs: 8},
				{Name: "slow", Kind: deployment, At: m, Replicas: 1, GPUs: 4, Stops: 25 * s},
				{Name: "gang", Kind: declaredGang, At: 2 * m, Replicas: 2, GPUs: 8, Priority: 20, Runs: h},
			},
		},
		"a gang that is placed pod by pod gets its victim's GPUs": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "two-islands"}, {Name: "n1", Preset: "hgx-h100"}},
			Workloads: []workloadSpec{
				{Name: "large", Kind: deployment, At: 3 * s, Replicas: 1, GPUs: 4},
				{Name: "small", Kind: statefulSet, At: 5 * s, Replicas: 2, GPUs: 2},
				{Name: "first", Kind: barePod, At: 10 * s, Replicas: 1, GPUs: 4, CPUs: 10, Priority: 20, Runs: h},
				{Name: "second", Kind: barePod, At: m, Replicas: 1, GPUs: 2, CPUs: 2, Priority: 20, Runs: h},
				{Name: "gang", Kind: inferredGang, At: 3 * m, Replicas: 3, GPUs: 1, CPUs: 6, Priority: 20, Runs: h},
			},
		},
		"a pod starts split if its victims' set is broken while they leave": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "bridged-pairs"}},
			Workloads: []workloadSpec{
				{Name: "kept", Kind: sweep, Replicas: 2, GPUs: 2, Priority: 20, Runs: 4 * h},
				{Name: "slow", Kind: barePod, At: 1 * s, Replicas: 1, GPUs: 1, Runs: 4 * h, Stops: 90 * s},
				{Name: "quick", Kind: barePod, At: 2 * s, Replicas: 1, GPUs: 1, Runs: 4 * h},
				{Name: "stays", Kind: barePod, At: 3 * s, Replicas: 1, GPUs: 1, Priority: 20, Runs: 4 * h},
				{Name: "ends", Kind: barePod, At: 4 * s, Replicas: 1, GPUs: 1, Priority: 20, Runs: 2 * m},
				{Name: "waiter", Kind: barePod, At: m, Replicas: 1, GPUs: 2, Priority: 10, Runs: h},
				{Name: "urgent", Kind: barePod, At: 80 * s, Replicas: 1, GPUs: 1, Priority: 20, Runs: 4 * h},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			outcome := play(t, known)
			if v := outcome.violation; v != nil {
				t.Errorf("it breaks the rule that %s:\n%v", v.rule, outcome)
			}
			if outcome.flapped {
				t.Errorf("its reservations come and go without end:\n%v", outcome)
			}
		})
	}
}

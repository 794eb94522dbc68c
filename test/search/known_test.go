package search

import (
	"testing"
	"time"
)

// TestKnownStories plays reduced stories that have broken the promise, and that few seeds bring about.
func TestKnownStories(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	twoNodes := []nodeSpec{{Name: "n0", Preset: "two-islands"}, {Name: "n1", Preset: "two-islands"}}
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
		"a relabelled pod keeps no GPUs": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "mine", Kind: barePod, Replicas: 1, GPUs: 1, Runs: 4 * h},
				{Name: "other", Kind: barePod, At: 2 * m, Replicas: 1, GPUs: 1, Runs: h},
			},
			Actions: []action{{m, relabel, "mine"}, {10 * m, relabel, "mine"}, {19 * m, relabel, "mine"}},
		},
		"room for missing members stays within the quota": {
			Nodes: twoNodes,
			Quota: 8,
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 1, Absent: 3, GPUs: 4, Limited: true, Runs: h},
			},
		},
		"room for missing members is not renewed by a replacement and a restart": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 2, Absent: 2, OthersAfter: 8 * m, GPUs: 2, Runs: h},
			},
			Actions: []action{{12 * m, deletePod, "gang"}, {At: 13 * m, Verb: restartExtender}},
		},
		"room for missing members is not renewed by a restart on a DRA node": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "pcie", DRA: true}},
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 1, Absent: 3, GPUs: 1, Claim: true, Runs: h},
				{Name: "other", Kind: barePod, At: 20 * m, Replicas: 1, GPUs: 1, Claim: true, Runs: h},
			},
			Actions: []action{{At: 15 * m, Verb: restartExtender}},
		},
		"a relabelled pod on a DRA node keeps no GPUs after a restart": {
			Nodes:     []nodeSpec{{Name: "n0", Preset: "dgx1-v100", DRA: true}},
			Workloads: []workloadSpec{{Name: "mine", Kind: statefulSet, Replicas: 1, GPUs: 1, Claim: true}},
			Actions:   []action{{m, relabel, "mine"}, {At: 30 * m, Verb: restartExtender}},
		},
		"room for a missing member does not wait for a service pod": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "service", Kind: deployment, Replicas: 2, GPUs: 2, Memory: 24},
				{
					Name: "gang", Kind: declaredGang, At: m, Replicas: 1, Absent: 2, GPUs: 2, Memory: 24,
					Priority: 20, Runs: h,
				},
			},
		},
		"a gang does not wait for a service pod that nobody evicts": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "service", Kind: deployment, Replicas: 1, GPUs: 8, Budget: "0"},
				{Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 2, Priority: 10, Runs: h},
			},
		},
		"a gang takes all of its slow victims on one node at once": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "service", Kind: statefulSet, Replicas: 2, GPUs: 4, Stops: 90 * s},
				{Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 4, Priority: 10, Runs: h},
			},
		},
		"workers with an affinity to their gang wait for its member without GPUs": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{{
				Name: "gang", Kind: declaredGang, Replicas: 2, GPUs: 4, Runs: h, Near: "gang",
				Odd: &memberSpec{CPUs: nodeCPUs + 1},
			}},
		},
		"a gang's free member waits for the slow victim of another": {
			Nodes: []nodeSpec{
				{Name: "n0", Preset: "hgx-h100"}, {Name: "n1", Preset: "two-islands"}, {Name: "n2", Preset: "pcie"},
			},
			Workloads: []workloadSpec{
				{Name: "short", Kind: barePod, At: 9 * s, Replicas: 1, GPUs: 2, Runs: h},
				{Name: "many", Kind: statefulSet, At: 35 * s, Replicas: 3, GPUs: 4},
				{Name: "guarded", Kind: deployment, At: 2 * m, Replicas: 1, GPUs: 4, Budget: "0"},
				{Name: "slow", Kind: statefulSet, At: 4 * m, Replicas: 1, GPUs: 1, Stops: 90 * s},
				{
					Name: "gang", Kind: declaredGang, At: 10 * m, Replicas: 3, GPUs: 2, Priority: 30, Runs: h,
					Odd: &memberSpec{Index: 2, GPUs: 8, Node: "n2"},
				},
			},
		},
		"a restart does not reset the stall of a gang that is placed pod by pod": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "gang", Kind: inferredGang, Replicas: 3, GPUs: 3, Priority: 30, Runs: h},
				{Name: "low", Kind: barePod, At: m, Replicas: 1, GPUs: 3, Runs: h},
			},
			Actions: []action{{At: 45 * m, Verb: restartExtender}},
		},
		"a gang whose quota admits no further member gets no room": {
			Nodes: twoNodes[:1],
			Quota: 4,
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 1, Absent: 1, GPUs: 4, Limited: true, Runs: h},
			},
		},
		"a gang binds no member before another's victim has gone": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "pcie"}},
			Workloads: []workloadSpec{
				{Name: "slow", Kind: deployment, Replicas: 3, GPUs: 2, Stops: 90 * s, Budget: "1"},
				{Name: "equal", Kind: deployment, At: 4 * m, Replicas: 1, GPUs: 3, Priority: 10},
				{Name: "gang", Kind: declaredGang, At: 9 * m, Replicas: 2, GPUs: 1, Priority: 10, Runs: h},
			},
		},
		"an older pod that a gang's first member lets in leaves the second its set": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "bridged-pairs"}},
			Workloads: []workloadSpec{
				{Name: "half", Kind: statefulSet, Replicas: 1, GPUs: 4},
				{Name: "older", Kind: deployment, At: s, Replicas: 1, GPUs: 2, Near: "gang"},
				{Name: "gang", Kind: inferredGang, At: m, Replicas: 2, GPUs: 2, Runs: h},
			},
		},
		"a member keeps the node for which it is nominated": {
			Nodes: []nodeSpec{
				{Name: "n0", Preset: "pcie"}, {Name: "n1", Preset: "pcie"}, {Name: "n2", Preset: "two-islands"},
			},
			Workloads: []workloadSpec{
				{Name: "first", Kind: barePod, Replicas: 1, GPUs: 2, Runs: 4 * h},
				{Name: "service", Kind: deployment, At: 4 * m, Replicas: 2, GPUs: 2},
				{Name: "sweep", Kind: sweep, At: 10 * m, Replicas: 3, GPUs: 4, Runs: h},
				{Name: "gang", Kind: declaredGang, At: 22 * m, Replicas: 2, GPUs: 3, Priority: 10, Runs: h},
			},
		},
		"a gang takes no victim if a budget allows too few": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "two-islands", DRA: true}},
			Workloads: []workloadSpec{
				{Name: "service", Kind: statefulSet, Replicas: 3, GPUs: 2, Claim: true, Budget: "1"},
				{
					Name: "gang", Kind: declaredGang, At: m, Replicas: 2, Absent: 1, GPUs: 2, Priority: 10,
					Claim: true, Runs: h,
				},
			},
		},
		"a member's replacement takes no victim while it leaves": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "service", Kind: deployment, Replicas: 1, GPUs: 4, Budget: "0"},
				{Name: "gang", Kind: inferredGang, At: m, Replicas: 2, GPUs: 2, Priority: 20, Runs: h, Stops: 25 * s},
			},
			Actions: []action{{10 * m, deletePod, "gang"}},
		},
		"a gang's second member spares a budget that the first has spent": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "plain", Kind: deployment, Replicas: 2, GPUs: 2},
				{Name: "guarded", Kind: statefulSet, At: m, Replicas: 2, GPUs: 2, Budget: "1"},
				{Name: "gang", Kind: declaredGang, At: 2 * m, Replicas: 2, GPUs: 2, Priority: 30, Runs: h},
			},
		},
		"an older gang that preempts leaves another the sets of its victims": {
			Nodes: []nodeSpec{
				{Name: "n1", Preset: "hgx-h100"}, {Name: "n2", Preset: "pcie"}, {Name: "n3", Preset: "dgx1-v100"},
			},
			Workloads: []workloadSpec{
				{Name: "slow", Kind: deployment, At: 5 * s, Replicas: 1, GPUs: 2, Stops: 90 * s},
				{Name: "small", Kind: statefulSet, At: 3 * m, Replicas: 1, GPUs: 1},
				{Name: "quick", Kind: deployment, At: 6 * m, Replicas: 3, GPUs: 4, Budget: "1"},
				{Name: "older", Kind: declaredGang, At: 10 * m, Replicas: 2, Absent: 1, GPUs: 4, Priority: 10, Runs: h},
				{Name: "younger", Kind: declaredGang, At: 10 * m, Replicas: 2, GPUs: 4, Priority: 10, Runs: h},
			},
		},
		"an inferred gang that requires links preempts the services that have them": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "pcie"}, {Name: "n1", Preset: "hgx-h100"}},
			Workloads: []workloadSpec{
				{Name: "service", Kind: deployment, Replicas: 2, GPUs: 2},
				{Name: "gang", Kind: inferredGang, At: m, Replicas: 2, GPUs: 3, Priority: 10, Policy: require, Runs: h},
			},
		},
		"a nominee whose CPUs a plain pod has taken keeps no GPUs": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "hgx-h100"}},
			Workloads: []workloadSpec{
				{Name: "victim", Kind: barePod, Replicas: 1, GPUs: 8, Runs: 4 * h, Stops: 90 * s},
				{Name: "waiter", Kind: barePod, At: m, Replicas: 1, GPUs: 4, CPUs: 6, Priority: 10, Runs: h},
				{Name: "plain", Kind: barePod, At: m + 10*s, Replicas: 1, CPUs: 14, Priority: 20, Runs: 4 * h},
			},
		},
		"two pods that preempt at once do not count on the same victim": {
			Nodes: []nodeSpec{
				{Name: "n0", Preset: "bridged-pairs"}, {Name: "n1", Preset: "hgx-h100"}, {Name: "n2", Preset: "pcie"},
			},
			Workloads: []workloadSpec{
				{Name: "small", Kind: barePod, Replicas: 1, GPUs: 1, Runs: h},
				{Name: "first", Kind: deployment, At: 2 * s, Replicas: 2, GPUs: 2, Budget: "1"},
				{Name: "second", Kind: deployment, At: m, Replicas: 3, GPUs: 2, Budget: "1"},
				{Name: "slow", Kind: statefulSet, At: 2 * m, Replicas: 3, GPUs: 2, Stops: 2 * s, Budget: "0"},
				{Name: "plain", Kind: barePod, At: 3 * m, Replicas: 1, GPUs: 2, Runs: h},
				{Name: "gang", Kind: inferredGang, At: 15 * m, Replicas: 3, GPUs: 3, Priority: 10, Runs: h},
			},
			Actions: []action{{6 * m, scaleUp, "slow"}, {13 * m, scaleUp, "first"}},
		},
		"a gang reserves nothing behind a service pod": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "service", Kind: statefulSet, Replicas: 1, GPUs: 1},
				{Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 8, Runs: h},
				{Name: "small", Kind: barePod, At: 30 * m, Replicas: 1, GPUs: 1, Runs: m},
			},
		},
		"a gang's reservation lapses behind a long pod, across a restart": {
			Nodes:    twoNodes,
			Overtime: 6 * h,
			Workloads: []workloadSpec{
				{Name: "long", Kind: barePod, Replicas: 1, GPUs: 1, Runs: 100 * h},
				{Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 8, Runs: h},
			},
			Actions: []action{{At: 50 * m, Verb: restartExtender}, {At: 4 * h, Verb: restartExtender}},
		},
		"a later pod leaves a waiter its memory": {
			Nodes: twoNodes[:1],
			Workloads: []workloadSpec{
				{Name: "first", Kind: sweep, Replicas: 2, GPUs: 3, Priority: 10, Runs: h},
				{Name: "waiter", Kind: barePod, At: m, Replicas: 1, GPUs: 4, Memory: 40, Priority: 10, Runs: h},
				{Name: "later", Kind: barePod, At: 2 * m, Replicas: 1, GPUs: 1, Memory: 40, Runs: 4 * h},
			},
		},
		"a gang's reservation is steady on a node whose memory is taken": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "two-islands"}, {Name: "n1", Preset: "dgx1-v100"}},
			Workloads: []workloadSpec{
				{Name: "first", Kind: inferredGang, Replicas: 2, GPUs: 4, Memory: 40, Runs: 4 * h},
				{Name: "plain", Kind: barePod, At: m, Replicas: 1, Memory: 24, Runs: h},
				{Name: "gang", Kind: declaredGang, At: 2 * m, Replicas: 2, GPUs: 4, Memory: 4, Runs: h},
			},
		},
		"a gang preempts at once on a full cluster": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "low", Kind: sweep, Replicas: 4, GPUs: 4, Runs: 4 * h, Stops: 2 * s},
				{Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 8, Priority: 20, Runs: h},
			},
		},
		"a gang's small member leaves the large one its node": {
			Nodes: []nodeSpec{{Name: "n0", Preset: "dgx1-v100"}, {Name: "n1", Preset: "dgx1-v100"}},
			Workloads: []workloadSpec{
				{Name: "service", Kind: deployment, Replicas: 1, GPUs: 1, CPUs: 4, Priority: 20},
				{Name: "low", Kind: barePod, At: s, Replicas: 1, GPUs: 1, CPUs: 10, Runs: h},
				{
					Name: "gang", Kind: declaredGang, At: m, Replicas: 2, GPUs: 8, CPUs: 6, Priority: 20, Runs: h,
					Odd: &memberSpec{GPUs: 2, CPUs: 6},
				},
			},
		},
		"a gang of a pinned small member and a large one fits": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{{
				Name: "gang", Kind: declaredGang, Replicas: 2, GPUs: 8, Policy: prefer, Runs: h,
				Odd: &memberSpec{GPUs: 1, Node: "n0"},
			}},
		},
		"workers wait for a member without GPUs that fits nowhere": {
			Nodes: twoNodes,
			Workloads: []workloadSpec{
				{Name: "gang", Kind: declaredGang, Replicas: 3, GPUs: 4, Runs: h, Odd: &memberSpec{CPUs: nodeCPUs + 1}},
			},
		},
		"a gang with an affinity to itself starts in a zone that holds it": {
			Nodes: []nodeSpec{
				{Name: "n0", Preset: "hgx-h100", Zone: "west"},
				{Name: "n1", Preset: "hgx-h100", Zone: "east"},
				{Name: "n2", Preset: "hgx-h100", Zone: "east"},
			},
			Workloads: []workloadSpec{{Name: "gang", Kind: declaredGang, Replicas: 2, GPUs: 8, Runs: h, Near: "gang"}},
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
		})
	}
}

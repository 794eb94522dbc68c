package plan_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/test/fixture"
)

func TestAPinnedPodKeepsRequireHoweverItIsSet(t *testing.T) {
	for name, test := range map[string]struct {
		defaultPolicy, label names.Policy
		waits                bool
	}{
		"the default":             {names.Require, "", true},
		"the label":               {names.Auto, names.Require, true},
		"the label over prefer":   {names.Prefer, names.Require, true},
		"prefer over the default": {names.Require, names.Prefer, false},
		"auto over the default":   {names.Require, names.Auto, false},
		"neither":                 {names.Auto, "", false},
	} {
		for _, counted := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", with counts ", counted), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := mixed(t, func(s *snapshot.Settings) {
						s.Policy = test.defaultPolicy
						s.Kueue = counted
					})
					node := fixture.Node("node")
					node.Labels[names.PolicyLabel] = string(test.label)
					c.AddNode(node, nil)
					left := on("0")
					c.Add(left, on("4"))
					pod := fixture.Pod("pod", 4, pinned)
					c.Wait(pod)
					for range 3 {
						c.Plan()
						time.Sleep(time.Hour)
					}
					// This is the policy that explain names.
					policy, _ := c.Cycle(pod).Request.PolicyOn("")
					started := c.Schedule(t, pod)
					if started == test.waits || (policy == names.Require) != test.waits {
						t.Fatalf("it has the policy %s, and has started split: %t", policy, started)
					}
					if !test.waits {
						return
					}
					wantFallbacks(t, c, "")
					c.Remove(left)
					c.Plan()
					if !c.Schedule(t, pod) {
						t.Error("it does not start on the island that has come free")
					}
				})
			})
		}
	}
}

package filters

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement/filter"
)

// pair is a pending pod and a node.
type pair struct {
	*scenario
	pod  *corev1.Pod
	node *corev1.Node
}

// rule is a cause of refusals that the scenarios have to bring about, and to come close to.
type rule struct {
	name string
	// reason is part of our status when the rule refuses.
	reason string
	// applies reports whether the rule has a say about the pair.
	applies func(pair) bool
}

const (
	tooLittle     = "too little "
	tooFewCPUs    = tooLittle + "cpu"
	noMatch       = "node selector or affinity"
	unreachable   = "cannot be reached"
	noAffinity    = "affinity to other pods rules"
	antiAffinity  = "anti-affinity"
	breaksASpread = "spread constraint rules"
	lacksLabel    = "lacks the label"
)

var rules = []rule{
	{"CPU", tooFewCPUs, asksFor(corev1.ResourceCPU)},
	{"memory", tooLittle + "memory", asksFor(corev1.ResourceMemory)},
	{"ephemeral storage", tooLittle + "ephemeral-storage", asksFor(corev1.ResourceEphemeralStorage)},
	{"extended resource", tooLittle + string(dongles), asksFor(dongles)},
	{"GPUs", tooLittle + names.GPUResource, asksFor(names.GPUResource)},
	{"pods", tooLittle + "pods", func(p pair) bool { return p.node.Status.Allocatable.Pods().Value() < 10 }},
	{"init container", tooLittle, hasInit(func(c corev1.Container) bool { return c.RestartPolicy == nil })},
	{"sidecar", tooLittle, hasInit(func(c corev1.Container) bool { return c.RestartPolicy != nil })},
	{"overhead", tooFewCPUs, func(p pair) bool { return p.pod.Spec.Overhead != nil }},
	{"pod-level requests", tooFewCPUs, func(p pair) bool { return p.pod.Spec.Resources != nil }},
	{"resizing neighbour", tooFewCPUs, beside(func(o *corev1.Pod) bool { return o.Status.ContainerStatuses != nil })},
	{"terminating neighbour", "other pods leave", beside(func(o *corev1.Pod) bool {
		return o.DeletionTimestamp != nil
	})},

	{"NoSchedule", ":NoSchedule", tainted(corev1.TaintEffectNoSchedule)},
	{"NoExecute", ":NoExecute", tainted(corev1.TaintEffectNoExecute)},
	{"cordon", "cordoned", func(p pair) bool { return p.node.Spec.Unschedulable }},
	{"node selector", noMatch, func(p pair) bool { return p.pod.Spec.NodeSelector != nil }},
	{"node affinity", noMatch, func(p pair) bool { return p.affinity().NodeAffinity != nil }},
	{"host port", "host ports", func(p pair) bool { return hasHostPort(p.pod) && beside(hasHostPort)(p) }},

	{"volume's node affinity", unreachable, hasVolume(func(v *corev1.PersistentVolume) bool {
		return v.Spec.NodeAffinity != nil && v.Labels == nil
	})},
	{"volume's zone", unreachable, hasVolume(func(v *corev1.PersistentVolume) bool {
		return v.Spec.NodeAffinity == nil && v.Labels != nil
	})},
	{"ephemeral volume", unreachable, func(p pair) bool {
		return len(p.pod.Spec.Volumes) == 1 && p.pod.Spec.Volumes[0].Ephemeral != nil
	}},
	{"ReadWriteOncePod", "ReadWriteOncePod", hasVolume(func(v *corev1.PersistentVolume) bool {
		return slices.Contains(v.Spec.AccessModes, corev1.ReadWriteOncePod)
	})},

	{"affinity", noAffinity, hasTerm(affinityTerms, inOwnNamespace)},
	{"affinity with namespaces", noAffinity, hasTerm(affinityTerms, listsNamespaces)},
	{"affinity with a namespace selector", noAffinity, hasTerm(affinityTerms, selectsNamespaces)},
	{"affinity of a first pod", lacksLabel, func(p pair) bool { return p.pod.Labels[appLabel] == p.pod.Name }},
	{"anti-affinity", antiAffinity, hasTerm(antiAffinityTerms, inOwnNamespace)},
	{"anti-affinity with namespaces", antiAffinity, hasTerm(antiAffinityTerms, listsNamespaces)},
	{"anti-affinity with a namespace selector", antiAffinity, hasTerm(antiAffinityTerms, selectsNamespaces)},
	{"neighbour's anti-affinity", antiAffinity, func(p pair) bool {
		repels := func(other *corev1.Pod) bool { return antiAffinityTerms(other) != nil }
		return !repels(p.pod) && beside(repels)(p)
	}},

	{"spread", breaksASpread, hasSpread(func(spread) bool { return true })},
	{"spread over a label that nodes lack", "of the pod's spread", hasSpread(func(c spread) bool {
		return c.TopologyKey != corev1.LabelHostname
	})},
	{"spread with minDomains", breaksASpread, hasSpread(func(c spread) bool { return c.MinDomains != nil })},
	{"spread with matchLabelKeys", breaksASpread, hasSpread(func(c spread) bool { return c.MatchLabelKeys != nil })},
	{"spread that honours taints", breaksASpread, hasSpread(func(c spread) bool {
		return c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	})},
	{"spread that ignores node affinity", breaksASpread, hasSpread(func(c spread) bool {
		return c.NodeAffinityPolicy != nil && *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore
	})},
	{"spread without a selector", lacksLabel, hasSpread(func(c spread) bool { return c.LabelSelector == nil })},
	{"spread with an empty selector", lacksLabel, hasSpread(func(c spread) bool {
		return c.LabelSelector != nil && c.LabelSelector.Size() == 0
	})},
}

// coverage counts, by a rule's name, the pairs about which both sides agreed.
type coverage map[string]struct{ passed, refused int }

func (c coverage) count(p pair, status filter.Status) {
	for _, r := range rules {
		if !r.applies(p) {
			continue
		}
		counts := c[r.name]
		if status.OK() {
			counts.passed++
		} else if strings.Contains(status.Reason, r.reason) {
			counts.refused++
		}
		c[r.name] = counts
	}
}

// check fails if the scenarios have not tried some rule both ways.
func (c coverage) check(t *testing.T) {
	for _, r := range rules {
		counts := c[r.name]
		t.Logf("%-40s %5d passed %5d refused", r.name, counts.passed, counts.refused)
		if counts.passed == 0 || counts.refused == 0 {
			t.Errorf("the rule %q has to both pass and refuse some pods", r.name)
		}
	}
}

func (p pair) affinity() *corev1.Affinity { return cmp.Or(p.pod.Spec.Affinity, &corev1.Affinity{}) }

func asksFor(name corev1.ResourceName) func(pair) bool {
	return func(p pair) bool {
		return slices.ContainsFunc(p.pod.Spec.Containers, func(c corev1.Container) bool {
			amount := c.Resources.Requests[name]
			return !amount.IsZero()
		})
	}
}

func hasInit(test func(corev1.Container) bool) func(pair) bool {
	return func(p pair) bool {
		return slices.ContainsFunc(p.pod.Spec.InitContainers, func(c corev1.Container) bool {
			return c.Resources.Requests != nil && test(c)
		})
	}
}

// beside applies if a pod on the node passes the test.
func beside(test func(*corev1.Pod) bool) func(pair) bool {
	return func(p pair) bool {
		return slices.ContainsFunc(p.bound, func(other *corev1.Pod) bool {
			return other.Spec.NodeName == p.node.Name && test(other)
		})
	}
}

func tainted(effect corev1.TaintEffect) func(pair) bool {
	return func(p pair) bool {
		return slices.ContainsFunc(p.node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect == effect })
	}
}

func hasHostPort(pod *corev1.Pod) bool {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	return slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Ports != nil })
}

// hasVolume applies if the pod has just one volume, and that passes the test.
func hasVolume(test func(*corev1.PersistentVolume) bool) func(pair) bool {
	return func(p pair) bool {
		if len(p.pod.Spec.Volumes) != 1 {
			return false
		}
		volume := &p.pod.Spec.Volumes[0]
		if volume.Ephemeral != nil {
			return test(p.volume(ephemeral.VolumeClaimName(p.pod, volume)))
		}
		return test(p.volume(volume.PersistentVolumeClaim.ClaimName))
	}
}

func affinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func antiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func hasTerm(terms func(*corev1.Pod) []corev1.PodAffinityTerm, test func(corev1.PodAffinityTerm) bool) func(pair) bool {
	return func(p pair) bool { return slices.ContainsFunc(terms(p.pod), test) }
}

func listsNamespaces(term corev1.PodAffinityTerm) bool   { return term.Namespaces != nil }
func selectsNamespaces(term corev1.PodAffinityTerm) bool { return term.NamespaceSelector != nil }

func inOwnNamespace(term corev1.PodAffinityTerm) bool {
	return !listsNamespaces(term) && !selectsNamespaces(term)
}

type spread = corev1.TopologySpreadConstraint

// hasSpread applies if one of the pod's hard spread constraints passes the test.
func hasSpread(test func(spread) bool) func(pair) bool {
	return func(p pair) bool {
		return slices.ContainsFunc(p.pod.Spec.TopologySpreadConstraints, func(c spread) bool {
			return c.WhenUnsatisfiable == corev1.DoNotSchedule && test(c)
		})
	}
}

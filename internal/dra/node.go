package dra

import (
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// maxOffers is how many demands a node remembers before it starts afresh.
const maxOffers = 64

// Node is a node's pool, matched with its topology by UUID. It is safe for concurrent use.
type Node struct {
	// Published counts the driver's GPUs. Whole are those that the topology has too, and that are given whole.
	Published int
	Whole     topology.Set
	// Tainted are those of the whole ones that need a toleration. Shared are the topology's that are given otherwise.
	Tainted, Shared topology.Set

	name    string
	pool    *pool
	classes classes
	// links is nil if it is not known. gpus has the set of one that each device is, or is a part of.
	links  *topology.Topology
	gpus   map[string]topology.Set
	taints map[string][]resourcev1.DeviceTaint

	mu     sync.Mutex
	offers map[snapshot.DeviceSelector]snapshot.MatchingDevices
}

func newNode(name string, p *pool, links *topology.Topology, all classes, rules map[string]rule) *Node {
	n := &Node{
		name: name, pool: p, classes: all, links: links, offers: map[snapshot.DeviceSelector]snapshot.MatchingDevices{},
		gpus: map[string]topology.Set{}, taints: map[string][]resourcev1.DeviceTaint{},
	}
	for _, d := range p.devices {
		taints := slices.Clone(d.Taints)
		for _, r := range rules {
			if r.taints(name, d, all) {
				taints = append(taints, r.Taint)
			}
		}
		if taints = slices.DeleteFunc(taints, isHarmless); len(taints) > 0 {
			n.taints[d.Name] = taints
		}
		if d.isGPU() {
			n.Published++
		}
		if links != nil {
			n.gpus[d.Name], _ = links.Lookup([]string{d.uuid})
		}
		if n.Shared |= n.gpus[d.Name]; d.whole {
			n.Whole |= n.gpus[d.Name]
		}
		if d.whole && len(taints) > 0 {
			n.Tainted |= n.gpus[d.Name]
		}
	}
	n.Shared &^= n.Whole
	return n
}

func isHarmless(taint resourcev1.DeviceTaint) bool {
	effect := taint.Effect
	return effect != resourcev1.DeviceTaintEffectNoSchedule && effect != resourcev1.DeviceTaintEffectNoExecute
}

// MatchingDevices returns what the node has for a demand.
func (n *Node) MatchingDevices(encoded snapshot.DeviceSelector) snapshot.MatchingDevices {
	n.mu.Lock()
	defer n.mu.Unlock()
	offer, known := n.offers[encoded]
	if !known {
		if len(n.offers) >= maxOffers {
			clear(n.offers)
		}
		offer = n.offer(encoded)
		n.offers[encoded] = offer
	}
	return offer
}

func (n *Node) offer(encoded snapshot.DeviceSelector) (offer snapshot.MatchingDevices) {
	asked := demand{Class: n.classes.serving(names.GPUResource)}
	if encoded != "" {
		asked = decode(encoded)
	}
	c, known := n.classes[asked.Class]
	for _, d := range n.pool.devices {
		if known && d.isGPU() && n.tolerated(d, asked) && d.matches(c.Spec.Selectors) && d.matches(asked.Selectors) {
			offer.GPUs, offer.Count = offer.GPUs|n.gpus[d.Name]&n.Whole, offer.Count+1
		}
	}
	if asked.Match != nil {
		offer.Groups = n.groups(asked, offer.GPUs)
	}
	return offer
}

func (n *Node) tolerated(d device, asked demand) bool {
	return !slices.ContainsFunc(n.taints[d.Name], func(taint resourcev1.DeviceTaint) bool {
		return !slices.ContainsFunc(asked.Tolerations, func(toleration resourcev1.DeviceToleration) bool {
			return resourceclaim.ToleratesTaint(toleration, taint)
		})
	})
}

// setOf returns the GPUs that the named devices are or lie on, and those of them that they are.
func (n *Node) setOf(devices []string) (touched, whole topology.Set) {
	for _, name := range devices {
		if touched |= n.gpus[name]; n.gpus[name] != 0 && n.pool.byName[name].whole {
			whole |= n.gpus[name]
		}
	}
	return touched, whole
}

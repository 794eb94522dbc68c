package cache

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/pkg/allocator"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Node is what is kept of a Node.
type Node struct {
	identity
	node placement.Node
	// ours is true if its marks say that our plugin serves it.
	ours bool
}

// NodeOf reads a Node.
func NodeOf(object *corev1.Node) *Node {
	capacity := object.Status.Capacity[names.GPUResource]
	node := placement.Node{
		Labels: object.Labels, Cordoned: object.Spec.Unschedulable,
		Allocatable: gpupod.Resources(object.Status.Allocatable), Capacity: int(capacity.Value()),
	}
	for _, t := range object.Spec.Taints {
		node.Taints = append(node.Taints, placement.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		node.NotReady = node.NotReady || t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}
	_, published := object.Annotations[names.IslandsAnnotation]
	served := published && object.Annotations[names.ObservedAnnotation] == ""
	return &Node{identify(object.ObjectMeta), node, served || object.Labels[names.EnabledLabel] == "true"}
}

// SetNode adds or replaces a Node.
func (c *Cache) SetNode(n *Node) {
	defer c.change()()
	c.edit(n.Name).object = n
}

// RemoveNode forgets a Node.
func (c *Cache) RemoveNode(n *Node) {
	defer c.change()()
	c.edit(n.Name).object = nil
}

// nodeParts is all that bears one node's name. Any part may be missing, since each has its own watch.
type nodeParts struct {
	object    *Node
	topology  *Topology
	allocator *allocator.Allocator
	pods      map[placement.PodID]*Pod
	binds     []*placement.Binding
	nominees  []*placement.Pending
}

// build makes a node of the snapshot. It returns nil if nothing bears the name any more.
func (c *Cache) build(name string) *placement.Node {
	parts := *c.nodes[name]
	if parts.object == nil && parts.topology == nil && len(parts.pods)+len(parts.binds)+len(parts.nominees) == 0 {
		return nil
	}
	n := placement.Node{NotReady: true}
	if parts.object != nil {
		n = parts.object.node
		if t := parts.topology; t != nil && t.owner != "" && t.owner != parts.object.UID {
			parts.topology = nil // it was left by an earlier Node of this name
		}
	}
	if t := parts.topology; t != nil {
		n.Devices, n.Topology, n.Location.Domain = t.devices, t.topology, t.domain
		if parts.object != nil { // or else the node is gone, and no pod should wait for it
			n.PhaseSince = t.phaseSince
		}
	}
	if n.Topology != nil {
		if n.Shape = parts.allocator.Topology(); !n.Observed && n.Shared != n.Shape.All() {
			n.Allocator = parts.allocator
		}
	}
	n.Name, n.Policy, n.Fault = name, names.Policy(n.Labels[names.PolicyLabel]), parts.fault()
	c.locate(&n)
	n.Nominees = slices.Clone(parts.nominees)
	parts.assign(&n)
	for _, pods := range [][]placement.Holder{n.Holders, n.Others} {
		for i := range pods {
			pods[i].Budgets = c.budgetsOf(pods[i].Pod)
		}
	}
	return placement.NewNode(n)
}

func (parts nodeParts) fault() string {
	const checkPlugin = "an admin should check the node's gpu-islands plugin pod"
	t := parts.topology
	switch {
	case t == nil && parts.object != nil && parts.object.ours:
		return "the node's GPUTopology is missing; " + checkPlugin
	case t == nil || t.phase == v1alpha1.PhaseObserving:
		return ""
	case t.invalid != nil:
		return fmt.Sprintf("the node's GPUTopology is invalid (%v); %s", t.invalid, checkPlugin)
	}
	plugin := parts.pods[t.pluginPod]
	switch crashed := t.pluginPod != "" && (plugin == nil || !plugin.runsPlugin); {
	case crashed || t.phase == v1alpha1.PhaseStopping:
		return "the node's device plugin has stopped; if it does not come back, " + checkPlugin
	case t.phase != v1alpha1.PhaseServing:
		return "the node's device plugin is not registered with the kubelet; if that lasts, " + checkPlugin
	}
	return ""
}

func (c *Cache) locate(n *placement.Node) {
	if clique := n.Labels[names.CliqueLabel]; !strings.HasPrefix(clique, uuid.Nil.String()) {
		n.Location.Domain = cmp.Or(n.Location.Domain, clique)
	}
	for i, label := range c.levels {
		n.Location.Switches[i] = n.Labels[label]
	}
}

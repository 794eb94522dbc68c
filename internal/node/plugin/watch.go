package plugin

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Watched returns the cache settings that a plugin's API connection needs.
func Watched(nodeName string) map[client.Object]cache.ByObject {
	named := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", nodeName)}
	return map[client.Object]cache.ByObject{
		&corev1.Node{}:          named,
		&v1alpha1.GPUTopology{}: named,
		&corev1.Pod{}: {
			Field:     fields.OneTermEqualSelector("spec.nodeName", nodeName),
			Transform: daemon.Trim(func(pod *corev1.Pod) *corev1.Pod { return pod }), // keeps the managed fields
		},
	}
}

func (p *Plugin) setNode(node *corev1.Node) {
	p.update(func() {
		p.node, p.wasEnabled = node, p.wasEnabled || enabled(node)
		p.sendHeldEvents()
		p.reviewOutages()
	})
}

func (p *Plugin) removeNode(*corev1.Node) { p.update(func() { p.node = nil }) }

func enabled(node *corev1.Node) bool { return node != nil && node.Labels[names.EnabledLabel] == "true" }

func (p *Plugin) setPublished(object *v1alpha1.GPUTopology) {
	p.update(func() { p.published = object })
}

func (p *Plugin) removePublished(*v1alpha1.GPUTopology) { p.setPublished(nil) }

func (p *Plugin) setPod(pod *corev1.Pod) {
	p.update(func() {
		name := client.ObjectKeyFromObject(pod)
		before := p.pods[name]
		if p.pods[name] = pod; !gpupod.Live(pod) && (before == nil || gpupod.Live(before)) {
			p.forget(pod)
		}
	})
}

func (p *Plugin) removePod(pod *corev1.Pod) {
	p.update(func() {
		delete(p.pods, client.ObjectKeyFromObject(pod))
		p.forget(pod)
	})
}

func (p *Plugin) forget(pod *corev1.Pod) {
	delete(p.ledger, pod.UID)
	delete(p.grants, client.ObjectKeyFromObject(pod))
	p.reviewOutages()
}

// catchUp drops the holders that ended while the plugin was down, and takes over those from before its time. The pods must have been listed.
func (p *Plugin) catchUp() {
	p.update(func() {
		p.podsKnown = true
		maps.DeleteFunc(p.ledger, func(uid types.UID, h holding) bool {
			pod := p.pods[h.name()]
			return pod == nil || pod.UID != uid || !gpupod.Live(pod)
		})
		p.noteGrants(nil)
		p.adopt(p.grants.Of(names.GPUResource))
	})
}

// noteGrants takes up what the kubelet lists. A pod leaves the grants only when it ends, since a kubelet that has just started lists too few.
func (p *Plugin) noteGrants(pods kubelet.Pods) {
	maps.Copy(p.grants, pods)
	if p.podsKnown {
		maps.DeleteFunc(p.grants, func(name types.NamespacedName, _ []kubelet.Grant) bool {
			return p.pods[name] == nil || !gpupod.Live(p.pods[name])
		})
	}
	p.reviewOutages()
}

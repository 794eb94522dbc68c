package cluster

import (
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// State is the cluster's GPUs, as far as the objects given to it and its own reservations tell.
// It is safe for concurrent use, and does not change or copy those objects.
type State struct {
	mu           sync.RWMutex
	nodes        map[string]*node
	shapes       shapes
	reservations map[types.UID]*reservation
	nominations  map[types.UID]nomination
	// claims gives each bound claim's volume, and volumes each volume's required node affinity.
	claims  map[types.NamespacedName]string
	volumes map[string]*corev1.NodeSelector
	groups  groups
	// levels are the node labels that name switches.
	levels     []string
	generation uint64
}

// NewState returns an empty cluster.
func NewState() *State {
	return &State{
		nodes:        map[string]*node{},
		shapes:       shapes{},
		groups:       newGroups(),
		reservations: map[types.UID]*reservation{},
		nominations:  map[types.UID]nomination{},
		claims:       map[types.NamespacedName]string{},
		volumes:      map[string]*corev1.NodeSelector{},
	}
}

// Generation rises whenever a verdict may have changed.
func (s *State) Generation() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.generation
}

// change applies edit to the named node. The caller holds the lock.
func (s *State) change(name string, edit func(*node)) {
	n := s.nodes[name]
	if n == nil {
		n = &node{
			tenants: map[types.UID]tenant{}, reserved: map[types.UID][]string{},
			nominees: map[types.UID]nominee{}, plugins: map[types.UID]bool{},
		}
		s.nodes[name] = n
	}
	edit(n)
	n.view = n.viewFor("")
	n.handle, n.site = unique.Make(n.view), n.locate(s.levels)
	if n.empty() {
		delete(s.nodes, name)
	}
	s.generation++
}

func (s *State) lockAndChange(name string, edit func(*node)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(name, edit)
}

// SetNode adds or replaces a Node.
func (s *State) SetNode(object *corev1.Node) {
	s.lockAndChange(object.Name, func(n *node) { n.object = object })
}

// RemoveNode forgets a Node.
func (s *State) RemoveNode(object *corev1.Node) {
	s.lockAndChange(object.Name, func(n *node) { n.object = nil })
}

// SetTopology adds or replaces a GPUTopology. An invalid one closes its node to GPU pods.
func (s *State) SetTopology(report *v1alpha1.GPUTopology) {
	var invalid error
	s.lockAndChange(report.Name, func(n *node) {
		n.setReport(report, s.shapes)
		invalid = n.invalid
	})
	if invalid != nil {
		slog.Error("invalid GPUTopology; its node gets no GPU pods", "node", report.Name, "error", invalid)
	}
}

// RemoveTopology forgets a GPUTopology.
func (s *State) RemoveTopology(report *v1alpha1.GPUTopology) {
	s.lockAndChange(report.Name, func(n *node) { n.setReport(nil, s.shapes) })
}

// SetPod adds or replaces a Pod. Once it is bound, its promise takes over from its reservation.
func (s *State) SetPod(pod *corev1.Pod) {
	next := tenant{
		gpus: gpupod.GPUs(pod), promise: gpupod.Promise(pod),
		priority: schedulinghelper.PodPriority(pod), leaving: pod.DeletionTimestamp != nil, protected: gpupod.Protected(pod),
	}
	next.rdma, _ = names.ParseRDMA(pod.Annotations[names.RDMAAnnotation]) // the plugin passes over a mistyped one too
	switch {
	case pod.Spec.NodeName != "" && !gpupod.Live(pod):
		s.RemovePod(pod)
	case pod.Spec.NodeName != "" && gpupod.IsPlugin(pod) && next.gpus == 0:
		s.setPlugin(pod, gpupod.Running(pod))
	case next.gpus == 0:
	case pod.Spec.NodeName == "":
		s.followScheduler(pod)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.release(pod.UID)
		s.withdraw(pod.UID)
		s.groups.set(pod, gpupod.Group(pod))
		if old, _ := s.tenant(pod); !reflect.DeepEqual(old, next) {
			s.change(pod.Spec.NodeName, func(n *node) { n.tenants[pod.UID] = next })
		}
	}
}

// RemovePod frees a Pod's GPUs.
func (s *State) RemovePod(pod *corev1.Pod) {
	if gpupod.IsPlugin(pod) {
		s.setPlugin(pod, false)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(pod.UID)
	s.withdraw(pod.UID)
	s.groups.set(pod, "")
	if _, ok := s.tenant(pod); ok {
		s.change(pod.Spec.NodeName, func(n *node) { delete(n.tenants, pod.UID) })
	}
}

func (s *State) setPlugin(pod *corev1.Pod, runs bool) {
	s.lockAndChange(pod.Spec.NodeName, func(n *node) {
		if n.plugins[pod.UID] = runs; !runs {
			delete(n.plugins, pod.UID)
		}
	})
}

// Allocatable returns a copy of what the named node has for pods.
func (s *State) Allocatable(name string) corev1.ResourceList {
	s.mu.RLock()
	defer s.mu.RUnlock()
	allocatable := corev1.ResourceList{}
	if n := s.nodes[name]; n != nil && n.object != nil {
		maps.Copy(allocatable, n.object.Status.Allocatable)
	}
	return allocatable
}

// Outstanding counts the pods that have GPUs reserved for a bind, or held for them after an eviction.
func (s *State) Outstanding() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.reservations) + len(s.nominations)
}

func (s *State) tenant(pod *corev1.Pod) (found tenant, ok bool) {
	if n := s.nodes[pod.Spec.NodeName]; n != nil {
		found, ok = n.tenants[pod.UID]
	}
	return found, ok
}

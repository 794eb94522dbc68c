package filters

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// The size of a scenario.
const (
	nodeCount    = 12
	boundCount   = 42
	pendingCount = 150
	claimCount   = 18
)

const (
	rackLabel       = "example.com/rack"
	generationLabel = "example.com/generation"
	teamLabel       = "team"
	appLabel        = "app"
	versionLabel    = "version"

	dongles corev1.ResourceName = "example.com/dongle"
)

// There are few values of each kind, so that objects often meet.
var (
	zones       = []string{"a", "b", "c"}
	regions     = []string{"east", "west"}
	racks       = []string{"r1", "r2", "r3", ""}
	generations = []string{"1", "2", "3"}
	apps        = []string{"web", "train"}
	versions    = []string{"v1", "v2"}
	taintKeys   = []string{"dedicated", "spot"}
	taintValues = []string{"", "yes"}
	effects     = []corev1.TaintEffect{
		corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule,
	}
)

// scenario is a random cluster, and the pods that look for a node in it.
type scenario struct {
	random         *rand.Rand
	nodes          []*corev1.Node
	volumes        []*corev1.PersistentVolume
	claims         []*corev1.PersistentVolumeClaim
	bound, pending []*corev1.Pod
}

func randomScenario(seed uint64) *scenario {
	s := &scenario{random: rand.New(rand.NewPCG(seed, 0))}
	for i := range nodeCount {
		s.nodes = append(s.nodes, s.node(fmt.Sprint("node-", i)))
	}
	for i := range claimCount {
		s.addClaim(namespaces[i%len(namespaces)].Name, fmt.Sprint("claim-", i))
	}
	for i := range boundCount {
		s.bound = append(s.bound, s.boundPod(fmt.Sprint("bound-", i)))
	}
	for i := range pendingCount {
		s.pending = append(s.pending, s.pendingPod(fmt.Sprint("pending-", i)))
	}
	return s
}

// chance returns true in so many of a hundred calls.
func (s *scenario) chance(percent int) bool { return s.random.IntN(100) < percent }

// between returns a number from least to most, both included.
func (s *scenario) between(least, most int) int { return least + s.random.IntN(most-least+1) }

func oneOf[T any](s *scenario, values ...T) T { return values[s.random.IntN(len(values))] }

// someOf returns from one to most of the values, none twice.
func someOf[T any](s *scenario, most int, values ...T) []T {
	var chosen []T
	for _, i := range s.random.Perm(len(values))[:s.between(1, most)] {
		chosen = append(chosen, values[i])
	}
	return chosen
}

func cpus(thousandths int) resource.Quantity {
	return *resource.NewMilliQuantity(int64(thousandths), resource.DecimalSI)
}

func gibibytes(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count)<<30, resource.BinarySI)
}

func units(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count), resource.DecimalSI)
}

func (s *scenario) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: s.nodeLabels(name)}}
	node.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:              cpus(1000 * s.between(5, 9)),
		corev1.ResourceMemory:           gibibytes(s.between(6, 12)),
		corev1.ResourceEphemeralStorage: gibibytes(s.between(4, 10)),
		corev1.ResourcePods:             units(oneOf(s, 4, 5, 110, 110, 110, 110)),
		names.GPUResource:               units(oneOf(s, 2, 4, 8, 8)),
	}
	if s.chance(70) {
		node.Status.Capacity[dongles] = units(s.between(0, 4))
	}
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	if s.chance(25) {
		for _, key := range someOf(s, 2, taintKeys...) {
			taint := corev1.Taint{Key: key, Value: oneOf(s, taintValues...), Effect: oneOf(s, effects...)}
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	node.Spec.Unschedulable = s.chance(12)
	// A controller adds the taint a little after the cordon.
	if node.Spec.Unschedulable && s.chance(50) {
		taint := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
	return node
}

func (s *scenario) nodeLabels(name string) map[string]string {
	labels := map[string]string{corev1.LabelHostname: name, generationLabel: oneOf(s, generations...)}
	if s.chance(80) {
		labels[corev1.LabelTopologyZone] = oneOf(s, zones...)
	}
	if s.chance(65) {
		labels[corev1.LabelTopologyRegion] = oneOf(s, regions...)
	}
	if s.chance(15) {
		labels[corev1.LabelFailureDomainBetaZone] = oneOf(s, zones...)
	}
	if s.chance(75) {
		labels[rackLabel] = oneOf(s, racks...)
	}
	return labels
}

// pod returns a pod for the default scheduler, with random labels and no constraints.
func (s *scenario) pod(name string, gpus int) *corev1.Pod {
	pod := lab.Pod(name, gpus, lab.Plain)
	// A spread counts the pods of one namespace, and most of its rules matter only if no domain is empty.
	pod.Namespace = namespaces[0].Name
	if s.chance(30) {
		pod.Namespace = oneOf(s, namespaces[1:]...).Name
	}
	pod.Labels = map[string]string{}
	if s.chance(90) {
		pod.Labels[appLabel] = oneOf(s, apps...)
	}
	if s.chance(70) {
		pod.Labels[versionLabel] = oneOf(s, versions...)
	}
	return pod
}

// boundPod returns a pod on a node. It need not fit there, as after a change to the node.
func (s *scenario) boundPod(name string) *corev1.Pod {
	pod := s.pod(name, oneOf(s, 0, 0, 0, 1))
	pod.Spec.NodeName = oneOf(s, s.nodes...).Name
	pod.Spec.Containers[0].Resources.Requests = s.requests(1)
	for _, add := range someOf(s, 2, boundTraits...) {
		add(s, pod)
	}
	if s.chance(8) {
		withPodAntiAffinity(s, pod) // few have one, or they would keep most pods off most nodes
	}
	pod.Status.Phase = corev1.PodRunning
	switch s.random.IntN(14) {
	case 0:
		pod.Status.Phase = oneOf(s, corev1.PodSucceeded, corev1.PodFailed)
	case 1, 2:
		pod.DeletionTimestamp = new(metav1.Now())
	case 3:
		s.shrink(pod)
	}
	return pod
}

// shrink gives the pod the status of one that is being resized, and still has more CPUs than it asks for.
func (s *scenario) shrink(pod *corev1.Pod) {
	main := pod.Spec.Containers[0]
	has := main.Resources.DeepCopy()
	has.Requests[corev1.ResourceCPU] = cpus(1000 * s.between(3, 4))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: main.Name, Resources: has, AllocatedResources: has.Requests},
	}
}

// pendingPod returns a GPU pod with few traits, so that one refusal seldom hides another.
func (s *scenario) pendingPod(name string) *corev1.Pod {
	pod := s.pod(name, oneOf(s, 1, 1, 1, 2, 4))
	if s.chance(30) {
		withSpread(s, pod) // it has the most options
		return pod
	}
	for _, add := range someOf(s, 3, pendingTraits...) {
		add(s, pod)
	}
	return pod
}

// claim returns the claim of that name, which is unique across namespaces.
func (s *scenario) claim(name string) *corev1.PersistentVolumeClaim {
	return s.claims[slices.IndexFunc(s.claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Name == name })]
}

// volume returns the volume that the claim of that name is bound to.
func (s *scenario) volume(claim string) *corev1.PersistentVolume {
	return s.volumes[slices.Index(s.claims, s.claim(claim))]
}

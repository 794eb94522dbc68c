package filters

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// trait adds one random demand to a pod. A pod may be given the same trait twice.
type trait func(*scenario, *corev1.Pod)

// A trait that is listed more often is chosen more often.
var (
	boundTraits = []trait{
		withInitContainers, withOverhead, withHostPort, withHostPort, withHostPort, withClaim, withClaim,
		withPodAffinity,
	}
	pendingTraits = []trait{
		withRequests, withRequests, withInitContainers, withOverhead, withPodLevelRequests,
		withTolerations, withTolerations, withNodeSelector, withNodeAffinity, withHostPort, withHostPort,
		withClaim, withClaim, withEphemeralVolume,
		withPodAffinity, withPodAffinity, withPodAntiAffinity, withPodAntiAffinity, withSpread,
	}
	topologyKeys = []string{corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, rackLabel}
)

// requests returns amounts that grow with scale. They are coarse, so that a pod often fills a node exactly.
func (s *scenario) requests(scale int) corev1.ResourceList {
	all := corev1.ResourceList{
		corev1.ResourceCPU:              cpus(500 * s.between(0, 2*scale)),
		corev1.ResourceMemory:           gibibytes(s.between(0, 2*scale)),
		corev1.ResourceEphemeralStorage: gibibytes(s.between(0, 2*scale)),
	}
	chosen := corev1.ResourceList{}
	for _, name := range someOf(s, 3, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage) {
		chosen[name] = all[name]
	}
	return chosen
}

func withRequests(s *scenario, pod *corev1.Pod) {
	container := lab.Container(fmt.Sprint("helper-", len(pod.Spec.Containers)), 0)
	if s.chance(30) {
		container.Resources.Limits = corev1.ResourceList{dongles: units(s.between(0, 3))}
	} else {
		container.Resources.Requests = s.requests(3)
	}
	pod.Spec.Containers = append(pod.Spec.Containers, container)
	pod.Spec.Resources = nil // the containers may ask for no more than the pod
}

// withInitContainers adds some that end and some sidecars, in any order.
func withInitContainers(s *scenario, pod *corev1.Pod) {
	for range s.between(1, 3) {
		container := s.initContainer(pod)
		container.Resources.Requests = s.requests(2)
		container.Resources.Limits = corev1.ResourceList{dongles: units(oneOf(s, 0, 0, 1))}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
	pod.Spec.Resources = nil
}

func (s *scenario) initContainer(pod *corev1.Pod) corev1.Container {
	container := lab.Container(fmt.Sprint("init-", len(pod.Spec.InitContainers)), 0)
	if s.chance(50) {
		container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	return container
}

func withOverhead(_ *scenario, pod *corev1.Pod) { pod.Spec.RuntimeClassName = &sandbox.Name }

// withPodLevelRequests leaves alone a pod whose containers might ask for more.
func withPodLevelRequests(s *scenario, pod *corev1.Pod) {
	if len(pod.Spec.Containers)+len(pod.Spec.InitContainers) == 1 {
		requests := corev1.ResourceList{corev1.ResourceCPU: cpus(500 * s.between(2, 8))}
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: requests}
	}
}

// withHostPort leaves alone a pod that has one, since a second might be the same.
func withHostPort(s *scenario, pod *corev1.Pod) {
	if hasHostPort(pod) {
		return
	}
	ports := []corev1.ContainerPort{{
		ContainerPort: 80,
		HostPort:      oneOf[int32](s, 8080, 8080, 8081),
		HostIP:        oneOf(s, "", "0.0.0.0", "192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.2"),
		Protocol:      oneOf(s, "", corev1.ProtocolTCP, corev1.ProtocolUDP),
	}}
	if s.chance(70) {
		pod.Spec.Containers[0].Ports = ports
		return
	}
	container := s.initContainer(pod)
	container.Ports = ports
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
}

func withTolerations(s *scenario, pod *corev1.Pod) {
	for range s.between(1, 2) {
		toleration := corev1.Toleration{Key: oneOf(s, taintKeys...), Operator: corev1.TolerationOpExists}
		switch s.random.IntN(5) {
		case 0:
			toleration.Key = ""
		case 1:
			toleration.Key = corev1.TaintNodeUnschedulable
		case 2, 3:
			toleration.Operator = corev1.TolerationOpEqual
			toleration.Value = oneOf(s, taintValues...)
		}
		if s.chance(40) {
			toleration.Effect = oneOf(s, effects...)
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
	}
}

func withNodeSelector(s *scenario, pod *corev1.Pod) {
	pod.Spec.NodeSelector = oneOf(s,
		map[string]string{corev1.LabelTopologyZone: oneOf(s, zones...)},
		map[string]string{rackLabel: oneOf(s, racks...)},
		map[string]string{generationLabel: oneOf(s, generations...), corev1.LabelTopologyRegion: oneOf(s, regions...)},
	)
}

func withNodeAffinity(s *scenario, pod *corev1.Pod) {
	affinityOf(pod).NodeAffinity = &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: s.nodeSelector(),
	}
}

func affinityOf(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}

func (s *scenario) nodeSelector() *corev1.NodeSelector {
	inOrNot := oneOf(s, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	hasOrNot := oneOf(s, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)
	moreOrLess := oneOf(s, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt)
	selector := &corev1.NodeSelector{}
	for range s.between(1, 2) {
		var term corev1.NodeSelectorTerm
		if s.chance(80) {
			term.MatchExpressions = someOf(s, 2, []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelTopologyZone, Operator: inOrNot, Values: someOf(s, 2, zones...)},
				{Key: rackLabel, Operator: hasOrNot},
				{Key: generationLabel, Operator: moreOrLess, Values: someOf(s, 1, generations...)},
			}...)
		}
		if s.chance(25) {
			term.MatchFields = []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: inOrNot, Values: []string{oneOf(s, s.nodes...).Name}},
			}
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}

// withClaim adds one of the claims that the pods of a namespace share.
func withClaim(s *scenario, pod *corev1.Pod) {
	claim := oneOf(s, s.claims[:claimCount]...)
	for claim.Namespace != pod.Namespace {
		claim = oneOf(s, s.claims[:claimCount]...)
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: fmt.Sprint("shared-", len(pod.Spec.Volumes)),
		VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		},
	})
}

func withEphemeralVolume(s *scenario, pod *corev1.Pod) {
	volume := corev1.Volume{Name: fmt.Sprint("scratch-", len(pod.Spec.Volumes))}
	template := s.addClaim(pod.Namespace, ephemeral.VolumeClaimName(pod, &volume)).Spec
	template.VolumeName = ""
	volume.Ephemeral = &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: template},
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
}

// addClaim adds a claim, and the volume that it is bound to.
func (s *scenario) addClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	modes := someOf(s, 1, corev1.ReadWriteOnce, corev1.ReadWriteMany, corev1.ReadWriteOncePod)
	size := corev1.ResourceList{corev1.ResourceStorage: gibibytes(1)}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "for-" + name},
		Spec:       corev1.PersistentVolumeSpec{AccessModes: modes, Capacity: size},
	}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "example.com", VolumeHandle: name}
	if s.chance(40) {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: s.nodeSelector()}
	}
	if s.chance(40) {
		someZones := strings.Join(someOf(s, 2, zones...), "__")
		volume.Labels = oneOf(s,
			map[string]string{corev1.LabelTopologyZone: someZones},
			map[string]string{corev1.LabelFailureDomainBetaZone: someZones},
			map[string]string{corev1.LabelFailureDomainBetaRegion: oneOf(s, regions...)},
			map[string]string{corev1.LabelTopologyZone: someZones, corev1.LabelTopologyRegion: oneOf(s, regions...)},
			map[string]string{corev1.LabelTopologyZone: oneOf(s, "", "a____b")},
		)
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Annotations: map[string]string{volumehelper.AnnBindCompleted: "yes"},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	}
	s.volumes = append(s.volumes, volume)
	s.claims = append(s.claims, claim)
	return claim
}

func withPodAffinity(s *scenario, pod *corev1.Pod) {
	terms := []corev1.PodAffinityTerm{s.affinityTerm()}
	if s.chance(30) {
		terms = append(terms, s.affinityTerm())
	}
	// No bound pod has this label, so the pod is the first of some that need each other.
	if s.chance(15) {
		pod.Labels[appLabel] = pod.Name
		terms[0].LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: pod.Name}}
	}
	affinityOf(pod).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
}

func withPodAntiAffinity(s *scenario, pod *corev1.Pod) {
	terms := []corev1.PodAffinityTerm{s.affinityTerm()}
	if s.chance(20) {
		terms = append(terms, s.affinityTerm())
	}
	affinityOf(pod).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
}

func (s *scenario) affinityTerm() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{TopologyKey: oneOf(s, topologyKeys...), LabelSelector: s.podSelector()}
	if s.chance(30) {
		term.Namespaces = []string{oneOf(s, namespaces...).Name}
	}
	if s.chance(30) {
		term.NamespaceSelector = oneOf(s,
			&metav1.LabelSelector{},
			&metav1.LabelSelector{MatchLabels: map[string]string{teamLabel: oneOf(s, "research", "product", "none")}},
			&metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: oneOf(s, namespaces...).Name},
			},
		)
	}
	if term.LabelSelector != nil {
		switch s.random.IntN(8) {
		case 0:
			term.MatchLabelKeys = []string{versionLabel}
		case 1:
			term.MismatchLabelKeys = []string{versionLabel}
		}
	}
	return term
}

// podSelector returns a selector that goes by the app, or an empty one, or nil.
func (s *scenario) podSelector() *metav1.LabelSelector {
	expression := metav1.LabelSelectorRequirement{Key: appLabel}
	switch s.random.IntN(10) {
	case 0:
		return nil
	case 1:
		return &metav1.LabelSelector{}
	case 2:
		expression.Operator = oneOf(s, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)
	case 3, 4, 5:
		expression.Operator = oneOf(s, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn)
		expression.Values = someOf(s, 2, apps...)
	default:
		return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: oneOf(s, apps...)}}
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{expression}}
}

func withSpread(s *scenario, pod *corev1.Pod) {
	policies := []*corev1.NodeInclusionPolicy{
		nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore),
	}
	for _, key := range someOf(s, 2, topologyKeys...) {
		spread := corev1.TopologySpreadConstraint{
			TopologyKey:        key,
			WhenUnsatisfiable:  corev1.DoNotSchedule,
			MaxSkew:            oneOf[int32](s, 1, 1, 1, 2),
			LabelSelector:      s.podSelector(),
			NodeAffinityPolicy: oneOf(s, policies...),
			NodeTaintsPolicy:   oneOf(s, policies...),
		}
		if s.chance(15) {
			spread.WhenUnsatisfiable = corev1.ScheduleAnyway
		} else if s.chance(35) {
			spread.MinDomains = new(int32(s.between(2, 5)))
		}
		if spread.LabelSelector != nil && s.chance(25) {
			spread.MatchLabelKeys = []string{versionLabel}
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, spread)
	}
	// The policy for node affinity matters only to a pod that has one.
	if s.chance(35) {
		withNodeAffinity(s, pod)
	}
}

package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpu-islands/gpu-islands/internal/cluster"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

type gpuState string

const (
	stateFree      gpuState = "free"
	stateBusy      gpuState = "busy"
	stateUnhealthy gpuState = "unhealthy"
	stateCordoned  gpuState = "cordoned"
	stateShared    gpuState = "shared"
)

// nodeDoc is one node, from a cluster or from a file.
type nodeDoc struct {
	Name         string                `json:"name"`
	Model        string                `json:"model,omitempty"`
	Interconnect topology.Interconnect `json:"interconnect,omitempty"`
	// Closed says why the node takes no GPU pods now.
	Closed string `json:"closed,omitempty"`
	// Observed is true if another plugin serves the GPUs, and ours only publishes them.
	Observed bool `json:"observed,omitempty"`
	// Warnings tell of degraded links, and of what the plugin could not read.
	Warnings          []string   `json:"warnings,omitempty"`
	GPUs              []gpuDoc   `json:"gpus"`
	NICs              []nicDoc   `json:"nics"`
	Links             [][]string `json:"links"`
	Islands           [][]int    `json:"islands"`
	LargestLinkedFree int        `json:"largestLinkedFree"`
	// Allocatable is the kubelet's count of GPUs. It is all that is known of another plugin's node.
	Allocatable int `json:"allocatable,omitempty"`

	// topology is nil if it is unknown.
	topology *topology.Topology
}

type gpuDoc struct {
	Index int      `json:"index"`
	UUID  string   `json:"uuid,omitempty"`
	Model string   `json:"model,omitempty"`
	BusID string   `json:"busID,omitempty"`
	NUMA  []int    `json:"numaNodes,omitempty"`
	CPUs  string   `json:"cpus,omitempty"`
	State gpuState `json:"state,omitempty"`
	Pod   string   `json:"pod,omitempty"`
	// Basis says how sure it is that Pod has the GPU.
	Basis cluster.Basis `json:"basis,omitempty"`
	// Reason says why the GPU, or a slice of it, is out of service, and Since from when.
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Devices counts a shared GPU's slices or replicas in each resource.
	Devices map[string]int32 `json:"devices,omitempty"`
}

type nicDoc struct {
	Name     string          `json:"name"`
	Port     int             `json:"port,omitempty"`
	Fabric   topology.Fabric `json:"fabric,omitempty"`
	Down     bool            `json:"down,omitempty"`
	RateMbps int             `json:"rateMbps,omitempty"`
	NUMA     []int           `json:"numaNodes,omitempty"`
	// Paths holds the PCIe level to each GPU.
	Paths []string `json:"paths"`
}

func newNodeDoc(name string, t *topology.Topology) *nodeDoc {
	doc := &nodeDoc{Name: name, GPUs: []gpuDoc{}, NICs: []nicDoc{}, Links: [][]string{}, Islands: [][]int{}, topology: t}
	if t == nil {
		return doc
	}
	spec := t.Spec()
	doc.Model, doc.Interconnect, doc.LargestLinkedFree = describe.Models(t), t.Interconnect(), t.LargestLinked(t.All())
	for i, gpu := range spec.GPUs {
		doc.GPUs = append(doc.GPUs, gpuDoc{Index: i, UUID: gpu.UUID, Model: gpu.Model, BusID: gpu.BusID, NUMA: gpu.NUMA, CPUs: gpu.CPUs})
		doc.Links = append(doc.Links, words(spec.Links[i]))
	}
	for _, nic := range spec.NICs {
		doc.NICs = append(doc.NICs, nicDoc{Name: nic.Name, Port: nic.Port, Fabric: nic.Fabric, Down: nic.Down, RateMbps: nic.Mbps, NUMA: nic.NUMA, Paths: words(nic.Paths)})
	}
	for _, island := range t.Islands() {
		doc.Islands = append(doc.Islands, island.Indexes())
	}
	return doc
}

func words[T topology.Link | topology.LinkKind](paths []T) (found []string) {
	for _, path := range paths {
		found = append(found, fmt.Sprint(path))
	}
	return found
}

func (s *snapshot) nodeDoc(node *corev1.Node) *nodeDoc {
	view := s.Survey(node.Name)
	var t *topology.Topology
	if view.Allocator != nil {
		t = describe.Among(s.Topology(node.Name), ^view.Shared)
	}
	doc, allocatable := newNodeDoc(node.Name, t), node.Status.Allocatable[names.GPUResource]
	doc.Closed, doc.Allocatable = view.Fault, int(allocatable.Value())
	isDown := func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}
	switch {
	case slices.ContainsFunc(node.Spec.Taints, isDown):
		doc.Closed = "the node is not ready"
	case doc.Closed == "" && node.Spec.Unschedulable:
		doc.Closed = "the node is cordoned"
	}
	if t == nil {
		return doc
	}

	doc.LargestLinkedFree = t.LargestLinked(view.Free)
	for i, links := range s.Topology(node.Name).Spec().Links {
		doc.GPUs[i].State, doc.Links[i] = stateFree, words(links)
	}
	assignments := s.assignments(node.Name)
	for _, pod := range s.podsOn[node.Name] {
		for i := range assignments[pod.UID].GPUs.All() {
			doc.GPUs[i].State, doc.GPUs[i].Pod, doc.GPUs[i].Basis = stateBusy, podName(pod), assignments[pod.UID].Basis
		}
	}
	doc.addStatus(s.reports[node.Name].Status)
	return doc
}

// addStatus adds what the plugin says of the GPUs, beyond who holds them.
func (n *nodeDoc) addStatus(status v1alpha1.GPUTopologyStatus) {
	n.Observed, n.Warnings = status.Phase == v1alpha1.PhaseObserving, slices.Clone(status.Warnings)
	for _, link := range status.DegradedLinks {
		n.Warnings = append(n.Warnings, fmt.Sprintf("GPU%d to GPU%d was %s and is now %s", link.GPUs[0], link.GPUs[1], link.Was, link.Now))
	}
	for i := range n.GPUs {
		gpu := &n.GPUs[i]
		for _, shared := range status.Shared {
			if shared.UUID == gpu.UUID {
				gpu.State, gpu.Devices = stateShared, shared.Devices
			}
		}
		var reasons []string
		for _, out := range status.Unhealthy {
			switch gpu.UUID {
			case out.SliceOf:
				reasons = append(reasons, out.UUID+": "+out.Reason)
			case out.UUID:
				reasons, gpu.State = append(reasons, out.Reason), stateUnhealthy
				if out.Cause == v1alpha1.CauseCordoned {
					gpu.State = stateCordoned
				}
			default:
				continue
			}
			if gpu.Since.IsZero() {
				gpu.Since = out.Since.UTC()
			}
		}
		gpu.Reason = strings.Join(reasons, "; ")
	}
}

// readSource reads the argument of -f, and prints its warnings.
func (a *app) readSource(source string) (t *topology.Topology, name string, err error) {
	file, name, err := a.readCapture(source)
	if a.warn(file.Warnings...); err == nil {
		t, err = file.Matrix()
	}
	return t, name, err
}

func (a *app) readCapture(source string) (file inventory.Capture, name string, err error) {
	if name = source; source == "-" {
		name = "standard input"
		file, err = inventory.Read(a.streams.In, name)
	} else {
		file, err = inventory.Load(source)
	}
	return file, name, err
}

// groups shares the GPUs out for drawing: the largest islands that do not overlap, and each other GPU alone.
func groups(t *topology.Topology) (found []topology.Set) {
	rest := t.All()
	for _, island := range describe.LargestFirst(t) {
		if rest.Contains(island) {
			found, rest = append(found, island), rest&^island
		}
	}
	for i := range rest.All() {
		found = append(found, topology.SetOf(i))
	}
	slices.SortFunc(found, topology.Set.Compare)
	return found
}

// nearestNICs returns the NICs that are not down and have the shortest known path to GPU i, and that path.
func nearestNICs(t *topology.Topology, i int) (nics []string, path topology.LinkKind) {
	for _, nic := range t.Spec().NICs {
		switch kind := nic.Paths[i]; {
		case kind == topology.Unknown, nic.Down:
		case kind.Distance() < path.Distance():
			nics, path = []string{nic.String()}, kind
		case kind == path:
			nics = append(nics, nic.String())
		}
	}
	return nics, path
}

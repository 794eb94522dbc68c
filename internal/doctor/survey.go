// Package doctor finds what an admin should know about GPU machines before training on them. It does no I/O.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/pkg/apis/v1alpha1"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Fault is something broken.
	Fault Severity = "fault"
	// Warning may be meant, and can slow jobs.
	Warning Severity = "warning"
	// Note is a limit of the design.
	Note Severity = "note"
)

// Severities lists them from the worst down.
var Severities = []Severity{Fault, Warning, Note}

// Check names a kind of finding.
type Check string

// The checks.
const (
	Hops      Check = "nvlink-hops"
	Links     Check = "nvlinks"
	PCIe      Check = "pcie-width"
	Fabric    Check = "fabric"
	Health    Check = "gpu-health"
	FarNICs   Check = "far-nics"
	PortDown  Check = "port-down"
	PortSlow  Check = "port-slow"
	Models    Check = "gpu-models"
	Drivers   Check = "driver-versions"
	SplitPods Check = "split-pods"
	Plugin    Check = "plugin"
	Scheduler Check = "scheduler"
)

// Checks lists them all.
var Checks = []Check{Hops, Links, PCIe, Fabric, Health, FarNICs, PortDown, PortSlow, Models, Drivers, SplitPods, Plugin, Scheduler}

// Finding is one thing to know.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`
	// Node is empty for what concerns the whole cluster.
	Node    string `json:"node,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Machine is what is known of a node. Any part but the name may be missing.
type Machine struct {
	Name string
	inventory.Capture
	Status v1alpha1.GPUTopologyStatus
}

// Machines looks at each by itself, and compares them.
func Machines(machines []Machine) (found []Finding) {
	for _, m := range machines {
		own := slices.Concat(reported(m), linkStatus(m.Links), ports(m), mixedModels(m))
		if t := m.Topology; t != nil {
			own = slices.Concat(own, hops(t), switchLinks(m), farNICs(t))
		}
		for _, finding := range own {
			finding.Node = m.Name
			found = append(found, finding)
		}
	}
	return slices.Concat(found, fewerLinksThanPeers(machines), differences(machines))
}

// Sort puts the worst first.
func Sort(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(Severities, a.Severity)-slices.Index(Severities, b.Severity), strings.Compare(a.Node, b.Node))
	})
}

// Some names a few of many.
func Some(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// commonest returns the value that occurs most often, the greatest among equals, and whether more than half have it.
func commonest[T cmp.Ordered](values []T) (best T, majority bool) {
	counts := map[T]int{}
	for _, value := range values {
		if counts[value]++; cmp.Or(counts[value]-counts[best], cmp.Compare(value, best)) > 0 {
			best = value
		}
	}
	return best, 2*counts[best] > len(values)
}

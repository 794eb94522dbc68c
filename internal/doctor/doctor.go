// Package doctor finds what an admin should know about GPU machines before training on them.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/capture"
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
	Runtime   Check = "runtime"
	Gates     Check = "feature-gates"
	Count     Check = "gpu-count"
	Bandwidth Check = "bandwidth"
	Matrix    Check = "matrix"
)

// Checks lists them all.
var Checks = []Check{
	Hops, Links, PCIe, Fabric, Health, FarNICs, PortDown, PortSlow, Models, Drivers, SplitPods,
	Plugin, Scheduler, Runtime, Gates, Count, Bandwidth, Matrix,
}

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
	capture.Capture
	Status v1alpha1.GPUTopologyStatus
}

// Merge takes machines that were read from one file each. If only one has a matrix, all files are of that machine.
// So they are if none has a matrix, and only one lists NVLinks or RDMA ports.
func Merge(files []Machine) (machines []Machine, err error) {
	adds := func(m Machine) bool { return m.Topology == nil }
	if !slices.ContainsFunc(files, func(m Machine) bool { return m.Topology != nil }) {
		adds = func(m Machine) bool { return m.Links == nil && !m.ListsPorts() }
	}
	machines = slices.DeleteFunc(slices.Clone(files), adds)
	if len(machines) != 1 {
		return files, nil
	}
	for _, file := range files {
		if adds(file) && err == nil {
			machines[0].Capture, err = machines[0].With(file.Capture)
		}
	}
	return machines, err
}

// Report is the result of the checks. Its JSON form is public.
type Report struct {
	Machines int `json:"machines"`
	Faults   int `json:"faults"`
	// Findings has the worst first.
	Findings []Finding `json:"findings"`
	// Inputs has an entry for each machine that was read from files.
	Inputs []Input `json:"inputs,omitempty"`
}

// Run checks each machine by itself, compares the machines, and adds what was found of their cluster.
func Run(machines []Machine, ofCluster []Finding, skipped []Check) Report {
	found := &findings{list: append([]Finding{}, ofCluster...)}
	for _, m := range machines {
		found.node = m.Name
		found.checkStatus(m)
		found.checkLinkStatus(m)
		found.checkPorts(m)
		found.checkModels(m)
		if m.Topology != nil {
			found.checkNVLinks(m)
			found.checkFarNICs(m.Topology)
		}
	}
	found.compareLinks(machines)
	found.checkCounts(machines)
	compared := found.checkBandwidth(machines)
	found.compareNodes(machines)

	kept := slices.DeleteFunc(found.list, func(f Finding) bool { return slices.Contains(skipped, f.Check) })
	slices.SortStableFunc(kept, func(a, b Finding) int {
		return cmp.Or(worseFirst(a.Severity, b.Severity), strings.Compare(a.Node, b.Node))
	})
	report := Report{Machines: len(machines), Findings: kept}
	report.Faults = report.Count(Fault)
	for i, m := range machines {
		if m.Commands != nil {
			in := m.Input()
			in.Compared = compared[i]
			report.Inputs = append(report.Inputs, in)
		}
	}
	return report
}

func worseFirst(a, b Severity) int { return slices.Index(Severities, a) - slices.Index(Severities, b) }

// Count returns the number of findings of one severity.
func (r Report) Count(severity Severity) (count int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			count++
		}
	}
	return count
}

// findings collects what the checks find. Each finding is of the node that is being checked, if any.
type findings struct {
	node string
	list []Finding
}

func (f *findings) add(severity Severity, check Check, message, remedy string) {
	f.list = append(f.list, Finding{severity, check, f.node, message, remedy})
}

// Some names a few of many.
func Some(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

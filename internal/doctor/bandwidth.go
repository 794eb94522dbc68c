package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/capture"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// expectation is what healthy hardware reaches on a path.
type expectation struct {
	// fault and warning are shares of the nominal rate.
	fault, warning float64
	remedy         string
}

const again = "Measure again while nothing else runs. "

var expectations = map[capture.Path]expectation{
	// Copies reach 70 to 95% of an NVLink's rate.
	capture.Pair: {fault: 0.6, remedy: again + "For NVLink, check the bridge or the board, and nvidia-smi nvlink -e. " +
		"For PCIe, check the links' width and speed, and that ACS is off."},
	capture.Host: {remedy: again + "Check the width and speed of the GPU's PCIe link in nvidia-smi -q."},
	// Few ranks, or messages near the smallest that count, reach about half.
	capture.Collective: {fault: 0.3, warning: 0.4, remedy: again +
		"With NCCL_DEBUG=INFO, see which transports NCCL takes, and test the pairs and ports one by one."},
	// Some cards get only half of their port's rate through their PCIe link.
	capture.Network: {fault: 0.4, warning: 0.7, remedy: again +
		"Try -q 4 and another far end. Then check the card's PCIe link, the MTU, the cable and the switch's port."},
	capture.Memory: {remedy: again +
		"If the nodes are built alike, look for a missing DIMM, and compare the firmware's memory and NUMA settings."},
}

// peers is the same for figures that compare.
type peers struct {
	tool               capture.Command
	test, class, model string
}

func (f figure) peers() peers { return peers{f.Tool, f.Test, f.class, f.model} }

// shortfall is a figure that is too low.
type shortfall struct {
	figure
	severity Severity
	usual    topology.Bandwidth
}

// checkBandwidth compares each figure with its link's nominal rate, and with the others of its kind on any machine.
// It returns how many measurements of each machine had something to be compared with.
func (f *findings) checkBandwidth(machines []Machine, figures [][]figure) (compared []int) {
	rates := map[peers][]topology.Bandwidth{}
	for _, own := range figures {
		for _, one := range own {
			rates[one.peers()] = append(rates[one.peers()], one.Rate)
		}
	}
	usual := map[peers]topology.Bandwidth{}
	for kind, all := range rates {
		usual[kind] = median(all)
	}
	compared = make([]int, len(machines))
	for i, m := range machines {
		f.node = m.Name
		var files []string
		low := map[string][]shortfall{}
		for _, one := range figures[i] {
			if one.nominal > 0 || len(rates[one.peers()]) > 1 {
				compared[i]++
			}
			if severity := one.judge(usual[one.peers()]); severity != "" {
				if low[one.File] == nil {
					files = append(files, one.File)
				}
				low[one.File] = append(low[one.File], shortfall{one, severity, usual[one.peers()]})
			}
		}
		for _, name := range files {
			f.citing(m.files(func(file Machine) bool { return file.Name == name }), func() { f.report(low[name]) })
		}
	}
	return compared
}

// median takes the higher of two middle values, since a fault only ever lowers a rate.
func median(rates []topology.Bandwidth) topology.Bandwidth {
	return slices.Sorted(slices.Values(rates))[len(rates)/2]
}

// judge returns how much the figure's shortfall matters. That is empty if it has none.
func (f figure) judge(usual topology.Bandwidth) Severity {
	below := func(share float64, of topology.Bandwidth) bool { return float64(f.Rate) < share*float64(of) }
	switch expected := expectations[f.Path]; {
	case f.alike && (below(expected.fault, f.nominal) || below(f.leastShare(), usual)):
		return Fault
	case !f.mayGetHalf && below(expected.warning, f.nominal), below(f.leastShare(), usual):
		return Warning
	}
	return ""
}

// leastShare is how far below the usual figure of its kind a healthy one can be.
func (f figure) leastShare() float64 {
	switch {
	case f.Path == capture.Memory, f.alike && f.Path != capture.Host:
		return 0.7
	case f.unplaced: // a mesh has pairs with one link, with two, and with none
		return 0.35
	}
	return 0.6
}

// report names each subject of one file once, by its worst figure.
// Many of one path, as under one bad GPU, make one finding.
func (f *findings) report(low []shortfall) {
	const mostApart = 4
	slices.SortStableFunc(low, func(a, b shortfall) int {
		return cmp.Or(worseFirst(a.severity, b.severity), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Rate, b.Rate))
	})
	named := map[string]bool{}
	low = slices.DeleteFunc(low, func(s shortfall) bool {
		repeated := named[s.subject]
		named[s.subject] = true
		return repeated
	})
	for len(low) > 0 {
		worst, others := low[0], []string(nil)
		for _, s := range low[1:] {
			if s.Path == worst.Path && s.severity == worst.severity {
				others = append(others, s.subject)
			}
		}
		message := worst.String()
		if low = low[1:]; len(others) >= mostApart {
			slices.Sort(others)
			message += "; also low: " + strings.Join(describe.Shorten(others, "and %d more"), ", ")
			low = low[len(others):]
		}
		f.add(worst.severity, Bandwidth, message, expectations[worst.Path].remedy)
	}
}

func (s shortfall) String() string {
	text := fmt.Sprintf("%s carries %s in %s", s.subject, rateText(s.Path, s.Rate), s.Tool)
	if s.nominal > 0 {
		text += ", of a nominal " + rateText(s.Path, s.nominal)
	}
	if float64(s.Rate) < s.leastShare()*float64(s.usual) {
		text += ", where others of its kind carry " + rateText(s.Path, s.usual)
	}
	return text
}

// rateText has a port's rate in bits, as cards are sold, and any other in bytes.
func rateText(path capture.Path, rate topology.Bandwidth) string {
	value, unit := float64(rate)/float64(topology.GBps), "GB/s"
	if path == capture.Network {
		value, unit = value*bitsPerByte, "Gb/s"
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, unit)
	}
	return fmt.Sprintf("%.3g %s", value, unit)
}

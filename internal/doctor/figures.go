package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/capture"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// figure is a measurement, with what the rest of its machine's files tell of the link under it.
type figure struct {
	capture.Measurement
	// subject is such as "GPU0 to GPU1", and class such as "NV12 pairs".
	subject, class string
	model          string
	// nominal is in one direction, and 0 if it is unknown.
	nominal topology.Bandwidth
	// alike is true if nothing in the design makes one figure of the class lower than another.
	alike bool
	// unplaced is true for a pair whose link is not known.
	unplaced bool
	// mayGetHalf is true for a test of a port that can be healthy at half of the nominal rate.
	mayGetHalf bool
}

// figures returns the measurements that tell of a link.
func (m Machine) figures() (all []figure) {
	ports := m.AllPorts()
	for _, table := range tables(m.Measurements) {
		if table[0].Path == capture.Pair {
			all = append(all, m.pairFigures(table)...)
			continue
		}
		indexes := m.indexes(table[0].Devices)
		for _, measured := range table {
			f := m.figure(measured)
			switch measured.Path {
			case capture.Host:
				f.subject, f.class = gpuName(indexes, f.To)+" to the host", "GPU to host"
				f.alike = wiredAlike(f.model)
			case capture.Collective:
				m.placeCollective(&f, ports)
			case capture.Network:
				placePort(&f, ports)
			case capture.Memory:
				f.subject, f.class = "the host's memory", "host memory"
			default:
				continue
			}
			all = append(all, f)
		}
	}
	return all
}

// tables groups the measurements that were printed as one table.
func tables(all []capture.Measurement) (groups [][]capture.Measurement) {
	start := 0
	for i, m := range all {
		if i == len(all)-1 || all[i+1].File != m.File || all[i+1].Line != m.Line || all[i+1].Test != m.Test {
			groups, start = append(groups, all[start:i+1]), i+1
		}
	}
	return groups
}

func (m Machine) figure(measured capture.Measurement) figure {
	f := figure{Measurement: measured, model: m.model()}
	if len(f.Devices) > 0 {
		from, to := f.Devices[f.From].Model, f.Devices[f.To].Model
		if f.model = cmp.Or(from, f.model); from != to {
			f.model = min(from, to) + " and " + max(from, to)
		}
	}
	return f
}

// indexes returns nvidia-smi's index of each CUDA device, or nil if that cannot be known.
func (m Machine) indexes(devices []capture.Device) []int {
	if len(devices) != m.gpus() {
		return nil
	}
	return capture.Indexes(devices)
}

func gpuName(indexes []int, device int) string {
	if indexes == nil {
		return "CUDA device " + strconv.Itoa(device)
	}
	return "GPU" + strconv.Itoa(indexes[device])
}

// wiring returns the matrix, or nil if there is none that shows NVLink.
func (m Machine) wiring() *topology.Topology {
	if m.PCIeOnly {
		return nil
	}
	return m.Topology
}

// pairFigures puts each pair of one table on its link.
func (m Machine) pairFigures(table []capture.Measurement) (all []figure) {
	t, devices := m.wiring(), table[0].Devices
	indexes := m.indexes(devices)
	if indexes == nil && t != nil && t.Len() == len(devices) && m.fitsInOrder(table) {
		indexes = t.All().Indexes()
	}
	// If all pairs have one link, it does not matter which GPUs the test saw.
	var everywhere topology.Link
	if t != nil && t.Len() > 1 && t.Len() >= len(devices) && isUniform(t) {
		everywhere = t.Link(0, 1)
	}
	for _, measured := range table {
		f, link := m.figure(measured), everywhere
		first, second := min(f.From, f.To), max(f.From, f.To)
		if indexes != nil && indexes[first] > indexes[second] {
			first, second = second, first
		}
		if indexes != nil && t != nil {
			link = t.Link(indexes[first], indexes[second])
		}
		f.subject = gpuName(indexes, first) + " to " + gpuName(indexes, second)
		f.class, f.alike = link.String()+" pairs", link.Kind == topology.NVLink
		if f.alike {
			f.nominal = topology.Bandwidth(link.Count) * m.design(f.model).speed
		}
		if f.unplaced = link.Kind == topology.Unknown; f.unplaced {
			f.class, f.alike = "GPU pairs", wiredAlike(f.model)
		}
		if f.Indirect && !f.alike {
			f.class += " without peer access"
		}
		all = append(all, f)
	}
	return all
}

func isUniform(t *topology.Topology) bool {
	for i := range t.Len() {
		for j := range i {
			if t.Link(i, j) != t.Link(0, 1) {
				return false
			}
		}
	}
	return true
}

// fitsInOrder reports whether a table without PCI addresses may be in the matrix's order.
// A fault makes a pair slow, and never fast. So the order is another if a pair is as fast
// as only more links could make it, while one that has more is slow.
func (m Machine) fitsInOrder(table []capture.Measurement) bool {
	fastest, slowest := map[int]topology.Bandwidth{}, map[int]topology.Bandwidth{}
	for _, f := range table {
		links := m.Topology.Link(f.From, f.To).Count
		fastest[links], slowest[links] = max(fastest[links], f.Rate), min(cmp.Or(slowest[links], f.Rate), f.Rate)
	}
	speed := m.design(m.figure(table[0]).model).speed
	for few, fast := range fastest {
		for more, slow := range slowest {
			nominal := topology.Bandwidth(more) * speed
			if few < more && fast >= max(fastest[more]*3/4, nominal/2) && slow < fast*2/3 {
				return false
			}
		}
	}
	return true
}

// placeCollective knows the links of a run on one host only if the matrix or the model leaves no doubt of them.
func (m Machine) placeCollective(f *figure, ports []topology.NIC) {
	t, ranks := m.wiring(), len(f.Devices)
	f.class = describe.Count(ranks, "GPU")
	switch hosts := len(f.Hosts); {
	case hosts == 0:
		f.class = "GPUs that are not listed"
	case hosts > 1:
		f.class += fmt.Sprintf(" on %d hosts", hosts)
		if f.Saturates {
			f.nominal = railRate(ports, ranks/hosts)
		}
	case t != nil && ranks <= t.Len() && t.Quality(t.All()) == topology.Linked:
		link, _ := t.Bottleneck(t.All())
		f.class += " linked by " + link.String()
		if f.alike = f.Saturates; f.Saturates {
			f.nominal = topology.Bandwidth(m.linksAmong(ranks, f.model)) * m.design(f.model).speed
		}
	case t != nil && ranks == t.Len():
		f.class += ", " + t.Quality(t.All()).String()
	case t == nil && ranks >= largestDirect && wiredAlike(f.model) && !strings.Contains(f.model, "MIG"):
		// So many GPUs of a board use all their links, with a switch or without.
		if f.alike = f.Saturates; f.Saturates {
			design := m.design(f.model)
			f.nominal = topology.Bandwidth(design.links) * design.speed
		}
	default:
		f.alike = f.Saturates && ranks == boardSize && wiredAlike(f.model)
	}
	f.subject = fmt.Sprintf("the collective at line %d (%s)", f.Line, f.class)
}

// linksAmong is how many links each GPU is sure to have to the others of a run, if all pairs of the matrix are linked.
func (m Machine) linksAmong(ranks int, model string) int {
	t := m.Topology
	// A container's few GPUs are on a switch if their pairs add up to more links than a GPU has.
	if switched(t) || slices.Max(linkCounts(t)) > m.design(model).links {
		link, _ := t.Bottleneck(t.All())
		return link.Count
	}
	sums := make([]int, t.Len())
	for i := range sums {
		var counts []int
		for j := range t.Peers(i).All() {
			counts = append(counts, t.Link(i, j).Count)
		}
		slices.Sort(counts)
		for _, count := range counts[:min(ranks-1, len(counts))] {
			sums[i] += count
		}
	}
	return slices.Min(sums)
}

// railRate is what a host's fastest ports carry together, if each of so many GPUs uses one.
func railRate(ports []topology.NIC, gpus int) topology.Bandwidth {
	fastest, count := 0, 0
	for _, port := range ports {
		if port.Mbps > fastest {
			fastest, count = port.Mbps, 0
		}
		if port.Mbps == fastest {
			count++
		}
	}
	return topology.Bandwidth(min(count, gpus) * fastest / bitsPerByte)
}

const bitsPerByte = 8

// placePort takes a device's fastest port, since the output does not say which one was used.
func placePort(f *figure, ports []topology.NIC) {
	// A DGX Spark reaches each port through two devices, of which each carries half. This is how it names the second.
	const sparkTwin = "roceP2p1s0f"
	mbps := 0
	f.mayGetHalf = !f.Saturates || strings.HasPrefix(f.Port, sparkTwin)
	for _, port := range ports {
		f.mayGetHalf = f.mayGetHalf || strings.HasPrefix(port.Name, sparkTwin)
		if port.Name == f.Port {
			mbps = max(mbps, port.Mbps)
		}
	}
	f.subject, f.class = cmp.Or(f.Port, fmt.Sprint("the port at line ", f.Line)), "ports"
	if mbps > 0 {
		f.class = fmt.Sprintf("%g Gb/s ports", float64(mbps)/1000)
		f.nominal, f.alike = topology.Bandwidth(mbps/bitsPerByte), true
	}
}

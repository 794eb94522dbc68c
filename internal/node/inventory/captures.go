package inventory

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// LinkStatus is what "nvidia-smi nvlink -s" says of one GPU.
type LinkStatus struct {
	GPU   int
	Model string
	// Active holds the rate of each link that is up.
	Active   []topology.Bandwidth
	Inactive int
	// told is false for a bare heading, such as "nvidia-smi -L" prints.
	told bool
}

// The lines of ibstatus and of "nvidia-smi nvlink -s", with whatever a terminal, a log or a quoted mail puts around them.
var (
	portHeading = regexp.MustCompile(`(?i)Infiniband\s+device\s+\pP?([\w.-]{1,63}?)\pP?\s+port\s+([1-9]\d{0,2})\s+status`)
	portField   = regexp.MustCompile(`(?i)\b(default gid|base lid|sm lid|phys state|state|rate|link_layer)\s*:\s*([^"|]*)`)
	gpuHeading  = regexp.MustCompile(`\bGPU\s+(\d{1,2}):\s+(.{1,128}?)\s*\(UUID`)
	linkLine    = regexp.MustCompile(`(?i)\bLink\s+\d+:\s*(?:(\d{1,4}(?:[.,]\d+)?)\s*GB/s|(?:<|&lt;)inactive)`)
	noLinksLine = regexp.MustCompile(`(?i)all links are inactive|does not have or support nvlink`)
	driverError = regexp.MustCompile(`(?:Unable to determine the device handle for|Failed to initialize NVML|NVIDIA-SMI has failed).{0,200}`)
	decoration  = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|\p{Cf}|\x00`)
)

// captures is what a file holds beside a matrix.
type captures struct {
	ports        []topology.NIC
	links        []LinkStatus
	driverErrors []string
}

// portReport is the part of ibstatus's output that is about one port.
type portReport struct {
	topology.NIC
	line   int
	fields map[string]string
}

// cutCaptures returns the text with the lines of the two commands blanked. It does so even if they cannot be understood.
func cutCaptures(text string) (rest string, found captures, err error) {
	var reports []portReport
	var port *portReport
	var gpu *LinkStatus
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		line = strings.Join(strings.Fields(decoration.ReplaceAllString(line, "")), " ")
		if match := portHeading.FindStringSubmatch(line); match != nil {
			number, _ := strconv.Atoi(match[2])
			reports = append(reports, portReport{topology.NIC{Name: match[1], Port: number}, i + 1, map[string]string{}})
			port, gpu = &reports[len(reports)-1], nil
		} else if match := gpuHeading.FindStringSubmatch(line); match != nil {
			index, _ := strconv.Atoi(match[1])
			found.links = append(found.links, LinkStatus{GPU: index, Model: match[2]})
			if linkLine.MatchString(line) {
				err = fmt.Errorf("line %d: the output of nvidia-smi nvlink -s has lost its line breaks", i+1)
			}
			port, gpu = nil, &found.links[len(found.links)-1]
		} else if match := portField.FindStringSubmatch(line); match != nil && port != nil {
			key := strings.ToLower(match[1])
			port.fields[key] = cmp.Or(port.fields[key], strings.TrimSpace(match[2]))
		} else if match := linkLine.FindStringSubmatch(line); match != nil && gpu != nil {
			gpu.add(match[1])
		} else if noLinksLine.MatchString(line) && gpu != nil {
			gpu.told = true
		} else {
			found.driverErrors = append(found.driverErrors, driverError.FindAllString(line, 1)...)
			continue
		}
		lines[i] = ""
	}
	for _, report := range reports {
		if report.fields["state"] == "" {
			err = fmt.Errorf("line %d: ibstatus gives no state for %s; the output seems cut off", report.line, report.Name)
		}
		setPort(&report.NIC, report.fields["state"], report.fields["rate"], report.fields["link_layer"])
		found.ports = append(found.ports, report.NIC)
	}
	found.links = slices.DeleteFunc(found.links, func(s LinkStatus) bool { return !s.told })
	return strings.Join(lines, "\n"), found, err
}

// once drops exact repeats. It is an error if two that differ have one name.
func once[T LinkStatus | topology.NIC](all []T, name func(T) string) (kept []T, err error) {
	seen := map[string]T{}
	for _, item := range all {
		if first, repeated := seen[name(item)]; !repeated {
			seen[name(item)], kept = item, append(kept, item)
		} else if !reflect.DeepEqual(first, item) {
			return nil, fmt.Errorf("%s is described twice, and differently; give each machine a file of its own", name(item))
		}
	}
	return kept, nil
}

// add takes a link's rate in GB/s, which is empty for one that is inactive.
func (s *LinkStatus) add(rate string) {
	s.told = true
	if gbps, _ := strconv.ParseFloat(strings.Replace(rate, ",", ".", 1), 64); gbps > 0 {
		s.Active = append(s.Active, topology.Bandwidth(gbps*float64(topology.GBps)))
	} else {
		s.Inactive++
	}
}

// withPorts returns the matrix's NICs, each replaced by the ports that ibstatus shows for it. It also returns the ports of no such NIC.
func withPorts(nics, ports []topology.NIC) (merged, others []topology.NIC) {
	others = slices.Clone(ports)
	for _, nic := range nics {
		before := len(merged)
		others = slices.DeleteFunc(others, func(port topology.NIC) bool {
			same := port.Name == nic.Name && (nic.Port == 0 || nic.Port == port.Port)
			if same {
				port.Paths = nic.Paths
				merged = append(merged, port)
			}
			return same
		})
		if len(merged) == before {
			// The kernel and udev give such names only to RoCE devices.
			if nic.Fabric == "" && (strings.HasPrefix(nic.Name, "roce") || strings.HasPrefix(nic.Name, "mlx5_bond_")) {
				nic.Fabric = topology.RoCE
			}
			merged = append(merged, nic)
		}
	}
	return merged, others
}

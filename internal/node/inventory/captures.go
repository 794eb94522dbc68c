package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// matrixRow tells a damaged matrix from none.
var matrixRow = regexp.MustCompile(`\bGPU0\b`)

// Capture is a file with the output of "nvidia-smi topo -m", "nvidia-smi nvlink -s" or ibstatus, or of several.
type Capture struct {
	// Topology is nil if there is no matrix, and noMatrix then says so.
	Topology *topology.Topology
	noMatrix error
	// Ports are those of ibstatus that the topology does not have.
	Ports []topology.NIC
	Links []LinkStatus
	// DriverErrors are the lines in which nvidia-smi says that it cannot reach the driver or a GPU.
	DriverErrors []string
	// Damage says why the other commands' output was left out, if it was. Warnings has it too.
	Damage error
	// Warnings start with the file's name, as errors do.
	Warnings    []string
	simulations []simulation
}

// Matrix returns the topology, or why there is none.
func (c Capture) Matrix() (*topology.Topology, error) { return c.Topology, c.noMatrix }

// Load reads a file. If no file has that name, it returns the preset that does.
func Load(name string) (Capture, error) {
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		if preset, ok := topology.Preset(name); ok {
			return Capture{Topology: preset}, nil
		}
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		presets := strings.Join(topology.PresetNames(), ", ")
		return Capture{}, fmt.Errorf("%q is neither a file nor a preset (%s)", name, presets)
	}
	if err != nil {
		return Capture{}, err
	}
	defer file.Close()
	return Read(file, name)
}

// Read is [Load] for a stream.
func Read(input io.Reader, name string) (Capture, error) {
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, topology.MaxTextSize+1))
	if err != nil {
		return Capture{}, err
	}
	if len(text) > topology.MaxTextSize {
		_, _, refusal := topology.Parse(text)
		return Capture{}, fmt.Errorf("%s: %w", name, refusal)
	}
	rest, beside, damage := cutCaptures(string(text))
	file, others := Capture{Damage: damage, simulations: beside.simulations}, len(beside.Ports)+len(beside.Links)
	if others+len(file.simulations) > 0 {
		text = []byte(rest)
	}
	t, problems, err := topology.Parse(text)
	if err != nil {
		file.noMatrix = fmt.Errorf("%s: %w", name, err)
		damagedMatrix := matrixRow.Match(driverError.ReplaceAll(text, nil))
		if others == 0 && damage == nil || damagedMatrix {
			return Capture{}, file.noMatrix
		}
	}
	for _, problem := range problems {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%s: %v", name, problem))
	}
	file.Topology = t
	whole, err := file.With(beside)
	if err = cmp.Or(file.Damage, err); err != nil {
		file.Damage = fmt.Errorf("%s: %w", name, err)
		file.Warnings = append(file.Warnings, file.Damage.Error())
		return file, nil
	}
	return whole, nil
}

// With adds another file of the same machine. That must have no matrix.
func (c Capture) With(other Capture) (Capture, error) {
	gpuName := func(s LinkStatus) string { return "GPU" + strconv.Itoa(s.GPU) }
	links, linksErr := once(slices.Concat(c.Links, other.Links), gpuName)
	ports, err := once(slices.Concat(c.Ports, other.Ports), topology.NIC.String)
	c.Links, c.Ports, c.DriverErrors = links, ports, slices.Concat(c.DriverErrors, other.DriverErrors)
	if err = cmp.Or(linksErr, err); err == nil && c.Topology != nil {
		spec := c.Topology.Spec()
		spec.NICs, c.Ports = withPorts(spec.NICs, c.Ports)
		c.Topology, err = topology.New(spec)
	}
	return c, err
}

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

// The lines of ibstatus and "nvidia-smi nvlink -s", with whatever a terminal, a log or a mail puts around them.
// They are matched after each run of white space has been made one space.
var (
	portHeading = regexp.MustCompile(`(?i)Infiniband device \pP?([\w.-]{1,63}?)\pP? port ([1-9]\d{0,2}) status`)
	portLine    = regexp.MustCompile(`(?i)\b(default gid|(?:base|sm) lid|(?:phys )?state|rate|link_layer) ?:([^"|]*)`)
	gpuHeading  = regexp.MustCompile(`\bGPU\s+(\d{1,2}):\s+(.{1,128}?)\s*\(UUID`)
	linkLine    = regexp.MustCompile(`(?i)\bLink\s+\d+:\s*(?:(\d{1,4}(?:[.,]\d+)?)\s*GB/s|(?:<|&lt;)inactive)`)
	noLinksLine = regexp.MustCompile(`(?i)all links are inactive|does not have or support nvlink`)
	driverError = regexp.MustCompile(
		`(?:Unable to determine the device handle for|Failed to initialize NVML|NVIDIA-SMI has failed).{0,200}`)
	decoration = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|\p{Cf}|\x00`)
)

// portReport is the part of ibstatus's output that is about one port.
type portReport struct {
	topology.NIC
	line   int
	fields map[string]string
}

// cutCaptures returns the text with simulations and the two commands' lines blanked, even if they cannot be understood.
func cutCaptures(text string) (rest string, found Capture, err error) {
	var reports []portReport
	var port *portReport
	var gpu *LinkStatus
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		line = strings.Join(strings.Fields(decoration.ReplaceAllString(line, "")), " ")
		if match := portHeading.FindStringSubmatch(line); match != nil {
			number, _ := strconv.Atoi(match[2])
			nic := topology.NIC{Name: match[1], Port: number}
			reports = append(reports, portReport{nic, i + 1, map[string]string{}})
			port, gpu = &reports[len(reports)-1], nil
		} else if match := gpuHeading.FindStringSubmatch(line); match != nil {
			index, _ := strconv.Atoi(match[1])
			found.Links = append(found.Links, LinkStatus{GPU: index, Model: match[2]})
			if linkLine.MatchString(line) {
				err = fmt.Errorf("line %d: the output of nvidia-smi nvlink -s has lost its line breaks", i+1)
			}
			port, gpu = nil, &found.Links[len(found.Links)-1]
		} else if match := portLine.FindStringSubmatch(line); match != nil && port != nil {
			key := strings.ToLower(match[1])
			port.fields[key] = cmp.Or(port.fields[key], strings.TrimSpace(match[2]))
		} else if match := linkLine.FindStringSubmatch(line); match != nil && gpu != nil {
			gpu.add(match[1])
		} else if noLinksLine.MatchString(line) && gpu != nil {
			gpu.told = true
		} else if match := simulateLine.FindStringSubmatch(lines[i]); match != nil {
			words := strings.Fields(strings.ToLower(match[2]))
			found.simulations = append(found.simulations, simulation{line: i + 1, gpu: match[1], words: words})
		} else {
			found.DriverErrors = append(found.DriverErrors, driverError.FindAllString(line, 1)...)
			continue
		}
		lines[i] = ""
	}
	for _, report := range reports {
		if report.fields["state"] == "" {
			const cutOff = "line %d: ibstatus gives no state for %s; the output seems cut off"
			err = fmt.Errorf(cutOff, report.line, report.Name)
		}
		setPort(&report.NIC, report.fields["state"], report.fields["rate"], report.fields["link_layer"])
		found.Ports = append(found.Ports, report.NIC)
	}
	found.Links = slices.DeleteFunc(found.Links, func(s LinkStatus) bool { return !s.told })
	return strings.Join(lines, "\n"), found, err
}

// once drops exact repeats. It is an error if two that differ have one name.
func once[T LinkStatus | topology.NIC](all []T, name func(T) string) (kept []T, err error) {
	seen := map[string]T{}
	for _, item := range all {
		if first, repeated := seen[name(item)]; !repeated {
			seen[name(item)], kept = item, append(kept, item)
		} else if !reflect.DeepEqual(first, item) {
			const twice = "%s is described twice, and differently; give each machine a file of its own"
			return nil, fmt.Errorf(twice, name(item))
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

// withPorts returns the matrix's NICs, each replaced by its ports in ibstatus, and the ports of no such NIC.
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

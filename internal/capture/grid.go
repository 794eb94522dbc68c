package capture

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

var (
	gridHeader = regexp.MustCompile(`(?:^| )(0(?: \d{1,4})*)$`)
	gridCells  = regexp.MustCompile(`(?:^| )\d{1,4}(?: (?:` + number + `|N/A))+$`)
)

// maxDevices is the most that a table may have. A rack with NVLink has 72.
const maxDevices = 128

// grid is a table of figures under a title, whose rows and columns are numbered from 0.
type grid [][]string

// readGrid reads the table under the first line of s. It ends at the first row that is missing or damaged.
func readGrid(s section) (rows grid, columns int) {
	for _, l := range s.lines[1:] {
		if columns == 0 {
			if header := l.match(gridHeader); header != nil {
				columns = len(strings.Fields(header[1]))
			}
			continue
		}
		cells := strings.Fields(gridCells.FindString(l.text))
		// Counting from the right passes over a number that a launcher has put before each line.
		if label := len(cells) - columns - 1; label >= 0 && cells[label] == strconv.Itoa(len(rows)) {
			l.match(gridCells)
			rows = append(rows, cells[label+1:])
		}
	}
	return rows, columns
}

// copies is a table of the rates at which CUDA devices copy.
type copies struct {
	path    Path
	test    string
	devices []Device
	// betweenGPUs is true if the rows are devices, as the columns always are.
	betweenGPUs bool
	// bothWays is true if each figure is the sum of two directions.
	bothWays bool
	// access has "0" for each pair without peer access. It is nil if the tool does not say.
	access grid
}

// add reads the table under the first line of s.
func (t copies) add(c *Capture, s section) error {
	rows, columns := readGrid(s)
	if columns > maxDevices {
		return fmt.Errorf("a table has %d devices, and at most %d are supported", columns, maxDevices)
	}
	if len(rows) == 0 {
		c.skip(s.lines[0], "no row of this table could be read")
	} else if t.betweenGPUs && len(rows) < columns {
		c.skip(s.lines[0], fmt.Sprint("this table seems cut off after row ", len(rows)-1))
	}
	if len(t.devices) != columns {
		t.devices = make([]Device, columns)
	}
	for from, row := range rows {
		for to, cell := range row {
			if cell == "N/A" || t.betweenGPUs && (from == to || from >= columns) {
				continue
			}
			m := Measurement{Tool: s.format.command, Path: t.path, Test: t.test, Line: s.lines[0].number}
			m.Rate, m.Devices, m.From, m.To = gigabytes(cell), t.devices, from, to
			if !t.betweenGPUs {
				m.From = to
			}
			if t.bothWays {
				m.Rate /= 2
			}
			m.Indirect = m.Rate == 0 || from < len(t.access) && to < len(t.access[from]) && t.access[from][to] == "0"
			c.Measurements = append(c.Measurements, m)
		}
	}
	return nil
}

// address joins the hexadecimal parts of a PCI address, so that addresses sort as text.
func address(domain, bus, device string) string {
	return strings.ToLower(fmt.Sprintf("%08s:%02s:%02s", domain, bus, device))
}

// Indexes returns nvidia-smi's index of each device, if they are all of a machine's GPUs.
// It returns nil if their addresses do not tell them apart.
func Indexes(devices []Device) (indexes []int) {
	if len(devices) > topology.MaxGPUs {
		return nil
	}
	var addresses []string
	for _, device := range devices {
		addresses = append(addresses, device.Address)
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(addresses)))
	if len(sorted) < len(addresses) || slices.Contains(sorted, "") {
		return nil
	}
	for _, own := range addresses {
		indexes = append(indexes, slices.Index(sorted, own))
	}
	return indexes
}

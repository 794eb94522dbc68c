package capture

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

const linkCell = `(?:NV\d+|PIX|PXB|PHB|NODE|SYS|SOC)`

var (
	matrixHeader = regexp.MustCompile(`(?i)GPU0\W*(?:GPU1|NIC0|mlx\d|CPU.Aff)`)
	matrixRow    = regexp.MustCompile(`\bGPU\d+\W+(?:X|` + linkCell + `)\b`)
	// otherRow is a row of a table that labels GPUs as the matrix does: that of "topo -p2p", or one of figures.
	otherRow = regexp.MustCompile(
		`\bGPU\d+\W+(?:X\W+)?(?:OK|[CGT]?NS|U|DR|\d+\.\d+|\d+\W+\d+)(?:[^\w,-]|$)`)
	linkWord   = regexp.MustCompile(`\b` + linkCell + `\b`)
	peerLegend = regexp.MustCompile(`Legend:|\b(?:X|OK|[CGT]?NS|U|DR) = `)
	// matrixLine is a header, a row, what a narrow terminal has broken off either, or a line of the legends.
	matrixLine = regexp.MustCompile(`(?i)` + matrixHeader.String() + `|\b(?:X|` + linkCell + `)\W+` + linkCell +
		`|\b` + linkCell + `\W+X\b|GPU0\W+X(?:\W+(?:\d|N/A)|\W*$)|(?:Legend|Topology):|\bNIC\d+: \S+$|` +
		`\b(?:X|NV\W?#|` + linkCell + `) = (?:Self|Connection|Path)|` +
		`^(?:(?:` + linkCell + `|X|N/A|[\d,-]+|NIC\d+|mlx\w+|[CG]PU\d*|NUMA|Affinity|ID)(?: |$))+$`)

	typedMatrix = regexp.MustCompile(`topo (-mp?|--matrix(?:_pci)?)\b`)
	// Drivers from before NVLink say "Path traverses", and have no line for it.
	wholeLegend  = regexp.MustCompile(`X = Self.*PHB = Connection.*PXB = Connection.*PIX = Connection`)
	nvlinkLegend = regexp.MustCompile(`NV\W?#|bonded set|\bNV\d`)
)

// PCIeOnlyWarning goes with [Capture.PCIeOnly].
const PCIeOnlyWarning = "this matrix is from `nvidia-smi topo -mp`, which leaves NVLink out; " +
	"the output of `nvidia-smi topo -m` is needed"

// readMatrix looks for the matrix in the lines that no other format has understood.
// If it finds none, damaged tells whether a part of one is there.
func readMatrix(data []byte, lines []*line, sections []section) (c Capture, damaged bool) {
	var taken []*line
	var matrices, pcieOnly []section
	for _, s := range sections {
		switch {
		case s.format.read != nil:
			left := func(l *line) bool { return !l.understood }
			taken = append(taken, slices.DeleteFunc(slices.Clone(s.lines), left)...)
		case s.isAnotherTable():
			c.skip(s.lines[0], "this table is not the matrix of links; it may be from `nvidia-smi topo -p2p`")
			s.lines[0].understood = true
			for _, l := range s.lines {
				l.match(otherRow)
				l.match(peerLegend)
			}
		case s.leavesNVLinkOut():
			pcieOnly = append(pcieOnly, s)
		default:
			matrices = append(matrices, s)
		}
	}
	if c.PCIeOnly = pcieOnly != nil && matrices == nil; !c.PCIeOnly {
		for _, s := range pcieOnly {
			c.skip(s.lines[0], "the matrix of `nvidia-smi topo -mp` is left out, since another one shows NVLink too")
			taken = append(taken, s.lines...)
		}
	}
	if !slices.ContainsFunc(lines, func(l *line) bool { return strings.Contains(strings.ToUpper(l.text), "GPU") }) {
		data = nil // the search is slow, and would find nothing
	} else if taken != nil {
		data = without(lines, taken)
	}
	t, problems, err := topology.Parse(data)
	if err != nil {
		return Capture{noMatrix: err, Skipped: c.Skipped}, matrices != nil || pcieOnly != nil || hasMatrixRow(data)
	}
	for _, problem := range problems {
		c.Warnings = append(c.Warnings, problem.Error())
	}
	for _, l := range lines {
		if !l.understood {
			l.match(matrixLine)
		}
	}
	if c.PCIeOnly {
		spec := t.Spec()
		spec.Interconnect = ""
		t, _ = topology.New(spec) // the change keeps it valid
	}
	c.Topology, c.matrix, c.Commands = t, t, []Command{Topo}
	return c, false
}

func hasMatrixRow(data []byte) bool {
	for row := range strings.Lines(string(data)) {
		if probeOf(row).matches(matrixRow) && !otherRow.MatchString(row) {
			return true
		}
	}
	return false
}

// without returns the text with some lines blank, so that the rest keep their numbers.
func without(lines, taken []*line) []byte {
	raw := make([]string, len(lines))
	for i, l := range lines {
		raw[i] = l.raw
	}
	for _, l := range taken {
		raw[l.number-1] = ""
	}
	return []byte(strings.Join(raw, "\n"))
}

// isAnotherTable reports whether the header is a matrix's, and the row under it is not.
func (s section) isAnotherTable() bool {
	return len(s.lines) > 1 && otherRow.MatchString(s.lines[1].text) && !linkWord.MatchString(s.lines[1].text) &&
		!strings.Contains(s.lines[0].text, "Affinity")
}

// leavesNVLinkOut tells "topo -mp" by its command line or, without one, by a whole legend that lacks NVLink.
func (s section) leavesNVLinkOut() bool {
	var texts []string
	for _, l := range s.lines {
		texts = append(texts, l.text)
	}
	text := strings.Join(texts, " ")
	if nvlinkLegend.MatchString(text) {
		return false
	}
	if options := typedMatrix.FindAllStringSubmatch(s.typed, 2); len(options) == 1 {
		return options[0][1] == "-mp" || options[0][1] == "--matrix_pci"
	}
	return wholeLegend.MatchString(text)
}

package capture

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

var (
	// prompt is a shell's, with any command or none.
	prompt = regexp.MustCompile(
		`^(?:\(\S+\) )?(?:\[?[\w.-]+@[\w.-]+[^$#%]{0,200}[$#%]|[$%❯➜]|PS \S+>|\w*sh-[\d.]+[$#])(?: |$)`)
	// commandLine runs a program that is known, after any prompt or none.
	commandLine = regexp.MustCompile(`(?:^|[$#%>] ?|[+=-] )(?:sudo |\w+=\S+ )*(?:\S*/)?(?:nvidia-smi(?:\.exe)?|` +
		`ibstat(?:us)?|ibv_devinfo|ethtool|ibdev2netdev|rdma link|p2pBandwidthLatencyTest|nvbandwidth|\w+_perf|` +
		`ib_\w+_bw|stream(?:[_.]\S+)?|mpirun|srun)(?: |$)`)
)

// section is a run of lines in one format. The first is its heading.
type section struct {
	format *format
	lines  []*line
	// typed is the command line that stands above it, if any does.
	typed string
}

// cut finds the sections. Blank lines and prompts belong to none.
func cut(lines []*line) (sections []section) {
	const none = -1
	open, typed := none, ""
	for _, l := range lines {
		if l.isBlank() {
			continue
		}
		var within *format
		if open != none {
			within = sections[open].format
		}
		switch started := formatStartedBy(l.text, within); {
		case started != nil:
			if within != nil && within != started && !started.lone {
				typed = ""
			}
			if sections = append(sections, section{started, []*line{l}, typed}); !started.lone {
				open = len(sections) - 1
			}
		case l.match(prompt) != nil || l.match(commandLine) != nil:
			open, typed = none, l.text
		case open != none:
			sections[open].lines = append(sections[open].lines, l)
		}
	}
	return sections
}

func formatStartedBy(text string, within *format) *format {
	for i := range formats {
		f := &formats[i]
		if f.heading.MatchString(text) || f != within && f.subheading != nil && f.subheading.MatchString(text) {
			return f
		}
	}
	return nil
}

// readSections reads all but the matrix. It goes on after an error, so that no format's lines are taken for a matrix's.
func readSections(sections []section) (found Capture, first error) {
	for _, s := range sections {
		if s.format.read == nil {
			continue
		}
		if err := s.format.read(s, &found); err != nil {
			first = cmp.Or(first, fmt.Errorf("line %d: %w", s.lines[0].number, err))
		}
		if s.format.command != "" {
			found.note(s.format.command)
		}
		for _, l := range s.lines {
			if s.format.routine != nil && !l.understood {
				l.match(s.format.routine)
			}
		}
	}
	return found, first
}

func (c *Capture) note(command Command) {
	if !slices.Contains(c.Commands, command) {
		c.Commands = append(c.Commands, command)
	}
}

// skip says why the lines from l on are of no use.
func (c *Capture) skip(l *line, why string) {
	c.Skipped = append(c.Skipped, fmt.Sprintf("line %d: %s", l.number, why))
}

// heading returns the groups of the format's heading, which must have started the section.
func (s section) heading() []string { return s.lines[0].match(s.format.heading) }

// value returns the first group of the first line that matches. It is empty if none does.
func (s section) value(pattern *regexp.Regexp) string {
	for _, l := range s.lines {
		if groups := l.match(pattern); groups != nil {
			return groups[1]
		}
	}
	return ""
}

// parts cuts the section before each line that matches. Lines above the first such line are in no part.
func (s section) parts(start *regexp.Regexp) (parts []section) {
	for _, l := range s.lines {
		if l.match(start) != nil {
			parts = append(parts, section{s.format, nil, s.typed})
		}
		if last := len(parts) - 1; last >= 0 {
			parts[last].lines = append(parts[last].lines, l)
		}
	}
	return parts
}

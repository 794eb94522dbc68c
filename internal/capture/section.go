package capture

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// prompt is a shell's, with any command or none.
	prompt = regexp.MustCompile(
		`^(?:\(\S+\) )?(?:\[?[\w.-]+@[\w.-]+[^$#%]{0,200}[$#%]|[$%❯➜]|PS \S+>|\w*sh-[\d.]+[$#])(?: |$)`)
	// commandLine runs a program that is known, after any prompt or none.
	commandLine = regexp.MustCompile(`(?:^|[$#%>] ?|[+=-] )(?:sudo |\w+=\S+ )*(?:\S*/)?(?:nvidia-smi(?:\.exe)?|` +
		`ibstat(?:us)?|ibv_devinfo|ethtool|ibdev2netdev|rdma link|p2pBandwidthLatencyTest|nvbandwidth|\w+_perf|` +
		`ib_\w+_bw|stream(?:[_.]\S+)?|mpirun|srun|(?:export|unset) .*NCCL_\S+)(?: |$)`)
)

// section is a run of lines in one format. The first is its heading.
type section struct {
	format *format
	lines  []*line
	// typed is the command line that stands above it, if any does.
	typed string
	// exported has the settings of NCCL that earlier command lines have left in force.
	exported settings
}

// cut finds the sections. Blank lines and prompts belong to none.
func cut(lines []*line) (sections []section) {
	const none, longestCommand = -1, 4096
	open, typed, exported := none, "", settings{}
	for _, l := range lines {
		if l.isBlank() {
			continue
		}
		var within *format
		if open != none {
			within = sections[open].format
		}
		text := probeOf(l.text)
		switch started := formatStartedBy(text, within); {
		case started != nil:
			if within != nil && within != started && !started.lone {
				typed = ""
			}
			if sections = append(sections, section{started, []*line{l}, typed, exported}); !started.lone {
				open = len(sections) - 1
			}
		case open == none && strings.HasSuffix(typed, `\`) && len(typed) < longestCommand:
			typed, l.understood = typed+" "+l.text, true
		case text.matches(prompt), text.matches(commandLine) && !text.matches(crash): // as in "mpirun noticed that"
			open, typed, exported, l.understood = none, l.text, exported.after(l.text), true
		case open != none:
			sections[open].lines = append(sections[open].lines, l)
		}
	}
	return sections
}

func formatStartedBy(text probe, within *format) *format {
	for i := range formats {
		f := &formats[i]
		if text.matches(f.heading) || f != within && f.subheading != nil && text.matches(f.subheading) {
			return f
		}
	}
	return nil
}

// readSections reads all but the matrix. A damaged section costs only itself.
func readSections(sections []section) (found Capture) {
	for _, s := range sections {
		if s.format.read == nil {
			continue
		}
		before := len(found.Damaged)
		if err := s.format.read(s, &found); err != nil {
			found.damage(s.lines[0], err.Error())
		}
		if failure, failed := s.failure(); failed {
			found.Failures = append(found.Failures, failure)
			found.Damaged = found.Damaged[:before] // the failure says why the output ends early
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
	return found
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

// damage says why the lines from l on could not be read, although they may have shown a fault.
func (c *Capture) damage(l *line, why string) {
	c.Damaged = append(c.Damaged, fmt.Sprintf("line %d: %s", l.number, why))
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

// split cuts the section before each line that matches.
func (s section) split(start *regexp.Regexp) (parts []section) {
	for _, l := range s.lines {
		if l.match(start) != nil || parts == nil {
			parts = append(parts, section{s.format, nil, s.typed, s.exported})
		}
		last := &parts[len(parts)-1]
		last.lines = append(last.lines, l)
	}
	return parts
}

// parts is [section.split] without the lines above the first match.
func (s section) parts(start *regexp.Regexp) []section {
	parts := s.split(start)
	if s.lines[0].match(start) == nil {
		parts = parts[1:]
	}
	if len(parts) == 0 {
		return nil
	}
	return parts
}

package capture

import (
	"regexp"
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

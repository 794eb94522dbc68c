package compat

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
)

var (
	// flagLine matches pflag's help: the shorthand, the name, the value's placeholder, and the description.
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  +(.*)$`)
	// flagDefault leaves out a default that is told in several words, and so is part of the description.
	flagDefault    = regexp.MustCompile(`\(default (\S+)\)$`)
	flagVariable   = regexp.MustCompile(`\[(\$\w+)]`)
	subcommandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

func TestFlags(t *testing.T) {
	t.Setenv("HOME", "/home/user") // one default is under it
	var facts []string
	for _, command := range []string{"device-plugin", "scheduler-extender", "kubectl-islands"} {
		facts = append(facts, flagsOf(t, command)...)
	}
	wantKept(t, "flags.txt", facts)
}

// flagsOf reads the help of a command and of its subcommands.
func flagsOf(t *testing.T, command string) (facts []string) {
	t.Helper()
	words := strings.Fields(command)
	help := run(t, programs.Command(words[0]), append(words[1:], "--help")...)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		shorthand, flag, placeholder, description := match[1], command+" "+match[2], match[3], match[4]
		_, implied, optional := strings.Cut(placeholder, "[=")
		value := " takes a value"
		if placeholder == "" {
			value = " is a switch"
		} else if optional {
			value = " alone means " + strings.TrimSuffix(implied, "]")
		}
		fallback := strings.Trim(submatch(flagDefault, description), `"`)
		facts = append(facts, flag+value+", default "+cmp.Or(fallback, "unset"))
		for _, alias := range []string{shorthand, submatch(flagVariable, description)} {
			if alias != "" {
				facts = append(facts, flag+" is also "+alias)
			}
		}
	}
	for line := range strings.Lines(submatch(subcommandList, help)) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			facts = append(facts, flagsOf(t, command+" "+name)...)
		}
	}
	return facts
}

// submatch returns the pattern's first group, or nothing.
func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

package joblog

import (
	"regexp"
	"strings"
)

var (
	// alignedRuler is what sacct prints under its header without -P: a run of dashes for each column.
	alignedRuler = regexp.MustCompile(`(?m)\n-+( -+){2,} *$`)
	dashes       = regexp.MustCompile(`-+`)
)

// alignedSpans returns where the columns are, if a text is what sacct prints without -P.
func alignedSpans(head string) [][]int {
	return dashes.FindAllStringIndex(strings.TrimPrefix(alignedRuler.FindString(head), "\n"), -1)
}

// cutAt returns such a text as if sacct had been run with -p. Without spans, it returns the text as it is.
func cutAt(spans [][]int, text string) string {
	if spans == nil {
		return text
	}
	var table strings.Builder
	for line := range strings.Lines(text) {
		line = strings.ReplaceAll(strings.TrimRight(line, "\n"), "|", " ")
		for _, span := range spans {
			if strings.TrimSpace(line) == "" {
				break
			}
			table.WriteString(line[min(span[0], len(line)):min(span[1], len(line))] + "|")
		}
		table.WriteString("\n")
	}
	return table.String()
}

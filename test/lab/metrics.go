package lab

import (
	"slices"
	"strconv"
	"strings"
)

// Sum adds up the samples of a Prometheus page whose lines have all the words.
func Sum(page string, words ...string) (sum float64) {
	for line := range strings.SplitSeq(page, "\n") {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64) // a comment counts as zero
			sum += value
		}
	}
	return sum
}

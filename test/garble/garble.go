// Package garble damages text at random, to give fuzz tests a short run that is the same each time.
package garble

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// Texts returns count texts, each of which is two samples joined, with a few of their lines or words damaged.
// The same samples give the same texts, in whatever order they come.
func Texts(samples []string, count int) (texts []string) {
	samples = slices.Sorted(slices.Values(samples))
	random := rand.New(rand.NewPCG(1, 1))
	for range count {
		text := samples[random.IntN(len(samples))] + samples[random.IntN(len(samples))]
		for range 1 + random.IntN(4) {
			separator := []string{"\n", " ", "\t", ""}[random.IntN(4)]
			text = strings.Join(damage(random, strings.Split(text, separator)), separator)
		}
		texts = append(texts, text)
	}
	return texts
}

// damage drops, repeats, swaps or replaces a piece, or cuts off the rest.
func damage(random *rand.Rand, pieces []string) []string {
	if len(pieces) == 0 {
		return nil
	}
	odd := []string{"0", "-1", "127", "99999999999999999999", "1e+99", "N/A", "nan", "\x00", "\x1b[4m", "\xff"}
	i, j := random.IntN(len(pieces)), random.IntN(len(pieces))
	switch random.IntN(5) {
	case 0:
		return slices.Delete(pieces, i, i+1)
	case 1:
		return slices.Insert(pieces, i, pieces[j])
	case 2:
		pieces[i], pieces[j] = pieces[j], pieces[i]
	case 3:
		pieces[i] = odd[random.IntN(len(odd))]
	default:
		return pieces[:i]
	}
	return pieces
}

package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// onBoard reports whether the model's NVLinks are built in. A card needs a bridge, and is healthy without.
func onBoard(model string) bool {
	return slices.ContainsFunc([]string{"SXM", "HBM3", "H200", "H20", "B200", "B300"}, func(word string) bool {
		return strings.Contains(model, word) && !strings.Contains(model, "NVL") && !strings.Contains(model, "GH200")
	})
}

// wiredAlike reports whether the model's boards link all pairs equally. The meshes of P100 and V100 do not.
func wiredAlike(model string) bool { return onBoard(model) && !strings.Contains(model, "SXM2") }

var blackwell = regexp.MustCompile(`\bG?B[123]00\b`)

// linkSpeeds has what one NVLink of each generation carries in one direction.
var linkSpeeds = []struct {
	models *regexp.Regexp
	speed  topology.Bandwidth
}{
	{blackwell, 50 * topology.GBps},
	{regexp.MustCompile(`\b(?:G?V100S?|[AH][18]00|A30|G?H200?)\b`), 25 * topology.GBps},
	{regexp.MustCompile(`\bG?P100\b`), 20 * topology.GBps},
	{regexp.MustCompile(`\b(?:A40|A4500|A5[05]00|A6000|3090)\b`), 14 * topology.GBps},
}

// linkSpeed is the rate of one of the machine's NVLinks, or 0 if that is unknown. A benchmark may name the model.
// The model's rate comes first, since that of "nvidia-smi nvlink -s" includes the links' own overhead.
func (m Machine) linkSpeed(model string) (speed topology.Bandwidth) {
	for _, generation := range linkSpeeds {
		if generation.models.MatchString(model) {
			return generation.speed
		}
	}
	for _, gpu := range m.Links {
		if len(gpu.Active) > 0 {
			speed = max(speed, slices.Max(gpu.Active))
		}
	}
	return speed
}

// model names the machine's first GPU. It is empty if nothing does: a matrix names no model.
func (m Machine) model() string {
	if models := m.allModels(); len(models) > 0 {
		return models[0]
	}
	return ""
}

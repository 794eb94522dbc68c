package config

import (
	"reflect"
	"slices"
	"testing"

	"github.com/gpu-islands/gpu-islands/test/garble"
)

func FuzzParseFile(f *testing.F) {
	files := []string{
		"version: v1\nflags:\n  migStrategy: single\n  plugin:\n    deviceListStrategy: [envvar, cdi-cri]\n",
		"sharing:\n  timeSlicing:\n    resources: [{name: nvidia.com/gpu, replicas: 4, devices: [0, \"1:0\"]}]\n",
		`{"version": "v1", "flags": {"failOnInitError": false}, "imex": {"channelIDs": [0]}}`,
	}
	for _, text := range slices.Concat(files, garble.Texts(files, 200)) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parseFile(text)
		if err != nil {
			return
		}
		// Mappings are read into Go's maps, whose order must not show.
		if again, err := parseFile(text); err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("it reads as %+v, and then as %+v, %v", first, again, err)
		}
	})
}

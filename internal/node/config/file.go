package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	yamlnodes "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/names"
)

// maxReplicas is more than one message to the kubelet holds, even for a single GPU.
const maxReplicas = 100_000

const maxExpandedSize = 2 * maxConfigSize

var errMPS = errors.New("sharing.mps: gpu-islands does not support MPS; " +
	"use sharing.timeSlicing, or keep NVIDIA's device plugin on this node")

// contents is what a config file says.
type contents struct {
	// values holds the text of the table's keys.
	values      map[string]string
	timeSlicing TimeSlicing
	warnings    []string
}

// reader takes up the value at a path of the file.
type reader func(path string, value json.RawMessage) error

// readers says what to do with each key of a mapping.
type readers map[string]reader

func parseFile(text string) (contents, error) {
	c := contents{values: map[string]string{}}
	document, err := toJSON(text)
	if err != nil {
		return c, err
	}
	top := c.section("")
	top["version"] = func(path string, value json.RawMessage) error {
		if version, err := textOf(path, value, false); err != nil || version != "v1" && version != "" {
			return fmt.Errorf("version: use v1, not %.40s", value)
		}
		return nil
	}
	top["resources"] = c.ignore("NVIDIA's plugin ignores it too")
	top["sharing"] = c.mapping(readers{"timeSlicing": c.readTimeSlicing, "mps": refuseMPS})
	return c, c.mapping(top)("", document)
}

// toJSON reads JSON as such, because it has escapes that YAML lacks.
func toJSON(text string) ([]byte, error) {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(strings.TrimPrefix(text, "\ufeff"))) == nil {
		return compact.Bytes(), nil
	}
	var document yamlnodes.Node
	if err := yamlnodes.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	if room := maxExpandedSize; !fitsExpanded(&document, &room) {
		return nil, errors.New("with its YAML aliases written out it is larger than 2 MiB, so it is no config file")
	}
	return yaml.YAMLToJSON([]byte(text))
}

// fitsExpanded takes a node's size off the room. It stops once that is used up, so an alias of itself ends too.
func fitsExpanded(node *yamlnodes.Node, room *int) bool {
	const overhead = 16
	if *room -= overhead + len(node.Value); *room < 0 {
		return false
	}
	if node.Alias != nil {
		return fitsExpanded(node.Alias, room)
	}
	return !slices.ContainsFunc(node.Content, func(child *yamlnodes.Node) bool { return !fitsExpanded(child, room) })
}

// section returns readers for the table's keys that start with prefix.
func (c *contents) section(prefix string) readers {
	found := readers{}
	if prefix == "flags." {
		const theirs = "it is for GPU Feature Discovery"
		found["gfd"], found["useNodeFeatureAPI"] = c.ignore(theirs), c.ignore(theirs)
	}
	for _, row := range table(&Settings{}) {
		rest, below := strings.CutPrefix(row.key, prefix)
		switch name, _, nested := strings.Cut(rest, "."); {
		case !below || row.key == "":
		case nested:
			found[name] = c.mapping(c.section(prefix + name + "."))
		default:
			found[name] = func(path string, value json.RawMessage) error {
				text, err := textOf(path, value, row.isList)
				if text != "" {
					c.values[row.key] = text
				}
				return err
			}
		}
	}
	return found
}

// mapping matches keys in any case, as NVIDIA's plugin does, and takes null for a key that is left out.
func (c *contents) mapping(known readers) reader {
	return func(path string, value json.RawMessage) error {
		place := cmp.Or(path, "the file")
		var fields map[string]json.RawMessage
		if json.Unmarshal(value, &fields) != nil {
			return fmt.Errorf("%s must hold keys and values, not %.40s", place, value)
		}
		keys := slices.Sorted(maps.Keys(known))
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			at := strings.TrimPrefix(path+"."+key, ".")
			switch i := slices.IndexFunc(keys, func(k string) bool { return strings.EqualFold(k, key) }); {
			case i < 0:
				const unknown = "ignoring the unknown key %.80q; %s takes %s"
				c.warnings = append(c.warnings, fmt.Sprintf(unknown, at, place, strings.Join(keys, ", ")))
			case string(fields[key]) != "null":
				if err := known[keys[i]](at, fields[key]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (c *contents) ignore(why string) reader {
	return func(path string, _ json.RawMessage) error {
		c.warnings = append(c.warnings, fmt.Sprintf("ignoring %s: %s", path, why))
		return nil
	}
}

// textOf returns a value as it would be written in a flag.
func textOf(path string, value json.RawMessage, mayBeList bool) (text string, err error) {
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &text) == nil:
		return text, nil
	case mayBeList && json.Unmarshal(value, &items) == nil:
		texts := make([]string, len(items))
		for i, item := range items {
			if texts[i], err = textOf(path, item, false); err != nil {
				return "", err
			}
		}
		return strings.Join(texts, ","), nil
	case value[0] == '[', value[0] == '{':
		return "", fmt.Errorf("%s must be a single value, not %.40s", path, value)
	}
	return string(value), nil
}

// into returns a reader for a single value.
func into[T string | int | bool](field *T, parse func(string) (T, error)) reader {
	return func(path string, value json.RawMessage) error {
		text, err := textOf(path, value, false)
		if err != nil {
			return err
		}
		if *field, err = parse(text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}

func refuseMPS(_ string, value json.RawMessage) error {
	if string(value) == "{}" {
		return nil
	}
	return errMPS
}

func (c *contents) readTimeSlicing(path string, value json.RawMessage) error {
	return c.mapping(readers{
		"renameByDefault":            into(&c.timeSlicing.Rename, parseBool),
		"failRequestsGreaterThanOne": into(&c.timeSlicing.OnlyOne, parseBool),
		"resources":                  c.readReplicas,
	})(path, value)
}

func (c *contents) readReplicas(path string, value json.RawMessage) error {
	var entries []json.RawMessage
	if json.Unmarshal(value, &entries) != nil {
		return fmt.Errorf("%s must be a list of names and replicas, not %.40s", path, value)
	}
	c.timeSlicing.Replicas = map[string]int{}
	for i, entry := range entries {
		const theirs = "NVIDIA's plugin ignores it too"
		at, name, replicas := fmt.Sprintf("%s[%d]", path, i), "", 0
		err := c.mapping(readers{
			"name": into(&name, resourceName), "replicas": into(&replicas, replicaCount),
			"rename": c.ignore(theirs), "devices": c.ignore(theirs),
		})(at, entry)
		switch {
		case err != nil:
			return err
		case name == "" || replicas == 0:
			return fmt.Errorf("%s needs a name and replicas", at)
		case c.timeSlicing.Replicas[name] != 0:
			c.warnings = append(c.warnings, fmt.Sprintf("%s names %s again, so the largest count applies", at, name))
		}
		c.timeSlicing.Replicas[name] = max(replicas, c.timeSlicing.Replicas[name])
	}
	return nil
}

// resourceName adds the vendor's prefix if it is left out.
func resourceName(text string) (string, error) {
	name := names.ResourcePrefix + strings.TrimPrefix(text, names.ResourcePrefix)
	if len(validation.IsQualifiedName(name)) > 0 {
		return "", fmt.Errorf("%.80q is no resource name; use one such as %s", text, names.GPUResource)
	}
	return name, nil
}

func replicaCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 2 || count > maxReplicas {
		return 0, fmt.Errorf("use a number from 2 to %d, not %.40s", maxReplicas, text)
	}
	return count, nil
}

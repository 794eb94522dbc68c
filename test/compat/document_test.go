package compat

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// leaves calls visit for each scalar of a YAML or JSON document. An element of a list goes by its name or UUID,
// and not by its place, so that a new element moves no other.
func leaves(t *testing.T, document string, visit func(path, kind, value string)) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for _, child := range value {
				object, _ := child.(map[string]any)
				name, _ := cmp.Or(object["name"], object["uuid"]).(string)
				walk(path+"["+name+"]", child)
			}
		case string:
			visit(path, "string", strconv.Quote(value))
		case float64:
			visit(path, "number", fmt.Sprint(value))
		case bool:
			visit(path, "boolean", fmt.Sprint(value))
		case nil:
			visit(path, "null", "null")
		}
	}
	var root any
	must(t, yaml.Unmarshal([]byte(document), &root))
	walk("", root)
}

// values returns a fact for each scalar of a document, unless its path holds one of the words.
func values(t *testing.T, title, document string, except ...string) (facts []string) {
	t.Helper()
	leaves(t, document, func(path, _, value string) {
		if !slices.ContainsFunc(except, func(word string) bool { return strings.Contains(path, word) }) {
			facts = append(facts, title+path+" = "+value)
		}
	})
	return facts
}

var (
	elementName = regexp.MustCompile(`\[[^]]*]`)
	// enumerated matches the fields whose values are words that a script may compare with.
	enumerated = regexp.MustCompile(`\.(basis|check|fabric|interconnect|policy|quality|severity|state|strategy)$`)
)

// fields returns a fact for the type of each field of a document, and for each word of an enumerated one.
func fields(t *testing.T, title, document string) (facts []string) {
	t.Helper()
	leaves(t, document, func(path, kind, value string) {
		field := title + " " + elementName.ReplaceAllString(path, "[]")
		facts = append(facts, field+" is a "+kind)
		if enumerated.MatchString(path) {
			facts = append(facts, field+" = "+value)
		}
	})
	return facts
}

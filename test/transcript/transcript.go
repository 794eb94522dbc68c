// Package transcript holds what the kubectl plugin's testscript transcripts share.
package transcript

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/testscript"
)

// Params runs the transcripts in dir. With UPDATE=1 in the environment, it rewrites their expected output.
func Params(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		UpdateScripts:       os.Getenv("UPDATE") == "1",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "harmless": harmless, "svg": svg, "timeless": timeless,
		},
	}
}

// exits STATUS PROGRAM ARG... runs a program and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

var rfc3339 = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// timeless prints the last program's output again, with TIME in place of each time.
func timeless(ts *testscript.TestScript, _ bool, _ []string) {
	fmt.Fprint(ts.Stdout(), rfc3339.ReplaceAllString(ts.ReadFile("stdout"), "TIME"))
}

// harmless checks that the last program printed nothing but lines of visible text.
func harmless(ts *testscript.TestScript, _ bool, _ []string) {
	for _, r := range ts.ReadFile("stdout") + ts.ReadFile("stderr") {
		if r != '\n' && !unicode.IsGraphic(r) {
			ts.Fatalf("the output has the code %q", r)
		}
	}
}

// svg checks that the last program printed well-formed SVG that only draws.
func svg(ts *testscript.TestScript, _ bool, _ []string) {
	decoder, elements := xml.NewDecoder(strings.NewReader(ts.ReadFile("stdout"))), 0
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && elements > 0 {
			return
		}
		ts.Check(err)
		element, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		elements++
		active := func(a xml.Attr) bool { return strings.HasPrefix(a.Name.Local, "on") || a.Name.Local == "href" }
		drawing := []string{"svg", "title", "rect", "path", "text"}
		if !slices.Contains(drawing, element.Name.Local) || slices.ContainsFunc(element.Attr, active) {
			ts.Fatalf("the picture has the element %v", element)
		}
	}
}

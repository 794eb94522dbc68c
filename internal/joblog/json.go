package joblog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errUnknownJSON = errors.New(`this JSON is neither the output of "kubectl get pods -A -o json" nor a Philly log; ` +
	"save other logs as CSV, and Slurm's with sacct -P")

// jsonError says where a text stops being JSON, or that it has an unknown shape.
func jsonError(text string, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", 1+strings.Count(text[:min(int(syntax.Offset), len(text))], "\n"), err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is cut short")
	}
	return fmt.Errorf("%w (%w)", errUnknownJSON, err)
}

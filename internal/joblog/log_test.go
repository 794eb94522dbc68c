package joblog

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// endless repeats a text for ever, and counts the bytes that were read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = e.text[(e.read+i)%len(e.text)]
	}
	e.read += len(buffer)
	return len(buffer), nil
}

func TestEndlessInputThatIsNoLogIsRefusedAtOnce(t *testing.T) {
	for _, text := range []string{"\x00", "y\n"} {
		in := &endless{text: text}
		if _, err := Read(in, Columns{}); !errors.Is(err, errNoHeader) || in.read > 2*blockSize {
			t.Errorf("%q: got %v after %d bytes", text, err, in.read)
		}
	}
}

func TestAnEndlessLogIsRefusedAtTheLimit(t *testing.T) {
	const limit = 3 * blockSize
	rows := &endless{text: "0,9,1\n"}
	_, err := read(io.MultiReader(strings.NewReader(columns), rows), Columns{}, limit)
	if !errors.Is(err, ErrTooLarge) || rows.read > limit+2*blockSize {
		t.Errorf("got %v after %d bytes", err, rows.read)
	}
}

func TestALogOfSeveralBlocksIsReadWhole(t *testing.T) {
	const rows = 2500
	row := strings.Repeat("a", 1000) + ",0,9,1\r\n"
	log, err := parse("name," + columns + strings.Repeat(row, rows))
	if err != nil || len(log.Jobs) != rows || log.Warnings != nil {
		t.Errorf("got %d jobs with %q, %v", len(log.Jobs), log.Warnings, err)
	}
}

package joblog

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	columns = "submission_time,duration,num_gpu\n"
	clean   = columns + "0,90.5,1\n1250,3600,16\n"
)

func TestALogAsPeopleSaveIt(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, err := encoder.String(strings.ReplaceAll(clean, ",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	want := []Job{{0, 90500 * time.Millisecond, 1}, {1250 * time.Second, time.Hour, 16}}
	for name, text := range map[string]string{
		"clean":               clean,
		"BOM and CRLF":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 with tabs":    utf16,
		"order, case, extra":  "NUM_GPU, Name, Duration ,Submission Time\n1,\"a,\nb\",90.5,0\n16.0,caf\xe9,3600,1250",
		"semicolons":          "sep=;\nsubmission_time;duration;num_gpu\n0;90,500;1\n1.250,0;3 600;16\n",
		"thousands":           "\"submission_time\",\"duration\",\"num_gpu\"\n0,90.5,1\n\"1,250\",\"3,600.0\",16\n",
		"titles and blanks":   "Jobs by \"duration,,\n,,\n\n" + strings.ReplaceAll(clean, "\n", ",\n , ,\n"),
		"a repeated header":   columns + "0,90.5,1\n" + columns + "1250,3600,16\n",
		"dates and clocks":    columns + "1970-01-01 00:00:00,90.5,1\n1970-01-01T01:20:50+01:00,1:00:00,16\n",
		"totals":              clean + "Total,3690.5,17\n",
		"points in thousands": "submission_time;duration;num_gpu\n0;90,5;1\n1.250;3.600;16\n",
		"a job without GPUs":  columns + "0,90.5,1\n7,7,0\n1250,3600,16\n",
	} {
		log, err := Parse([]byte(text))
		if err != nil || !slices.Equal(log.Jobs, want) {
			t.Errorf("%s: got %v, %v", name, log.Jobs, err)
		}
	}
}

func TestABadLog(t *testing.T) {
	for text, want := range map[string]string{
		"":                                              "no header",
		"Title\nsubmission_time,duration\n":             "line 2: the header lacks num_gpu",
		"duration,num_gpu,Duration\n":                   "two columns are named duration",
		"submission_time,duration,num_gpu\n":            "no row below the header",
		"Title\n\n" + clean + "\n5,soon,1\n":            `line 7: duration is "soon"`,
		clean + "5,-1,1\n5,5,0.5\n":                     `or H:MM:SS; line 5: num_gpu is "0.5"`,
		clean + "5,NaN,1\n":                             `line 4: duration is "NaN"`,
		clean + "5,Inf,1\n":                             "out of range",
		clean + "1767225600000,5,1\n":                   "out of range; times are seconds",
		"submission_time;duration;num_gpu\n5.010;1;1\n": "could be decimal or set off thousands",
		clean + "5,5\n":                                 "line 4: num_gpu is empty",
		clean + "5,1,500,2\n":                           "line 4: the row has 4 cells and the header 3",
		clean + "5,\"5,1\n6,6,1\n":                      "line 4: extraneous or missing \"",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRowsThatAreLeftOutAreNamed(t *testing.T) {
	log, err := Parse([]byte("name," + columns + "\"a,0,9,1\nb,1,9,1\nc\",2,9,1\nd,3,9,0\nSum,6,36,3\n"))
	want := []string{
		"line 6: leaving out the row of totals", "line 2: a quoted cell", "leaving out the jobs without GPUs: 1 of 2",
	}
	if err != nil || len(log.Jobs) != 1 || !slices.EqualFunc(log.Warnings, want, strings.HasPrefix) {
		t.Errorf("got %+v, %v", log, err)
	}
}

// BenchmarkNoHeader is the case for which findHeader looks for the columns' names before it splits a line.
func BenchmarkNoHeader(b *testing.B) {
	data := []byte(strings.Repeat("1250,3600,16\n", 100_000))
	for b.Loop() {
		if _, err := Parse(data); err == nil {
			b.Fatal("a log without a header was read")
		}
	}
}
